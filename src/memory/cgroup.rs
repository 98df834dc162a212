//! Available memory under the cgroup limits that a container, Slurm or systemd sets.

use std::fs::read_to_string;
use std::path::Path;

/// Version 1 writes "no limit" as a number near 2^63. Version 2 writes "max".
const UNLIMITED: u64 = 1 << 62;

/// The file names of one cgroup version.
struct Layout {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// Keys of `memory.stat` for the page cache, which counts as used but is reclaimed on demand.
    cached: [&'static str; 2],
}

const VERSION_1: Layout = Layout {
    mount: "memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};

const VERSION_2: Layout = Layout {
    mount: "",
    limit: "memory.max",
    usage: "memory.current",
    cached: ["active_file", "inactive_file"],
};

/// The minimum available bytes over this process's cgroup and its ancestors.
pub(super) fn read_available() -> u64 {
    let memberships = read_to_string("/proc/self/cgroup").unwrap_or_default();
    read_available_under(Path::new("/sys/fs/cgroup"), &memberships)
}

/// `memberships` has a line `id:controllers:path` for each hierarchy.
///
/// A container may see its own cgroup at the root of the mount, whatever the path says. Missing
/// directories are skipped, so the upward walk still reaches it.
fn read_available_under(root: &Path, memberships: &str) -> u64 {
    let read_hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let layout = match controllers {
            "" => &VERSION_2,
            _ if controllers.split(',').any(|name| name == "memory") => &VERSION_1,
            _ => return None,
        };
        let mount = root.join(layout.mount);
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| layout.read_group_available(&mount.join(group))).min()
    };
    memberships.lines().filter_map(read_hierarchy).min().unwrap_or(u64::MAX)
}

impl Layout {
    fn read_group_available(&self, group: &Path) -> Option<u64> {
        let number = |name| read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
        let limit = number(self.limit).filter(|&limit| 0 < limit && limit < UNLIMITED)?;
        let usage = number(self.usage).unwrap_or(0);
        let statistics = read_to_string(group.join("memory.stat")).unwrap_or_default();
        let cached: u64 = statistics
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(key, _)| self.cached.contains(key))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum();
        Some(limit.saturating_sub(usage.saturating_sub(cached)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_group(root: &Path, layout: &Layout, path: &str, limit: &str, usage: u64) {
        let group = root.join(layout.mount).join(path);
        let statistics = format!("anon 1\n{} 30\n{} 20\n", layout.cached[0], layout.cached[1]);
        std::fs::create_dir_all(&group).unwrap();
        std::fs::write(group.join(layout.limit), format!("{limit}\n")).unwrap();
        std::fs::write(group.join(layout.usage), format!("{usage}\n")).unwrap();
        std::fs::write(group.join("memory.stat"), statistics).unwrap();
    }

    #[test]
    fn smallest_ancestor_limit_applies() {
        let versions = [
            (&VERSION_1, "5:cpu:/other\n4:blkio,memory:", "9223372036854771712"),
            (&VERSION_2, "0::", "max"),
        ];
        for (layout, prefix, no_limit) in versions {
            let root = tempfile::tempdir().unwrap();
            let free = |path| read_available_under(root.path(), &format!("{prefix}{path}\n"));
            write_group(root.path(), layout, "job", "1000", 800);
            write_group(root.path(), layout, "job/step", "600", 150);
            write_group(root.path(), layout, "job/step/task", no_limit, 100);
            write_group(root.path(), layout, "job/small", "200", 150);
            write_group(root.path(), layout, "open", no_limit, 100);
            assert_eq!(free("/job/step/task"), 250);
            assert_eq!(free("/job/small"), 100);
            assert_eq!(free("/open"), u64::MAX);

            write_group(root.path(), layout, "", "5000", 1050);
            assert_eq!(free("/docker/unseen"), 4000);
        }
    }
}
