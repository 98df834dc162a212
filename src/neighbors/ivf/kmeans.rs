//! Hierarchical k-means, which partitions the codes into lists of similar size. Its quality affects
//! only the speed of a search.

use super::dot_i16::{PANEL, Panels, Vectors, coordinates};
use crate::adjacency::arange;
use crate::error::Result;
use crate::pairwise::sample::stratified_sample;
use crate::parallel::{Control, Exec};
use crate::simd::vectorized;

/// The maximum number of clusters per split.
const MAX_BRANCHING: usize = 2 * PANEL;
/// Training codes per centroid, and Lloyd iterations, for each split.
const SAMPLES_PER_CENTROID: usize = 32;
const SPLIT_ITERATIONS: usize = 4;
/// Codes that one task assigns to the centroids of a split.
const CODES_PER_TASK: usize = 1024;
/// Early splits misassign codes near their boundaries. So `REFINE_ITERATIONS` Lloyd iterations
/// follow, which reassign each code among the `NEARBY_CENTROIDS` nearest to its current one.
const REFINE_ITERATIONS: usize = 2;
const NEARBY_CENTROIDS: usize = 4 * PANEL;

/// Clusters in depth-first order of the splits, so nearby clusters tend to have nearby indices.
pub(super) struct Clustering {
    pub centroids: Vectors,
    /// The code indices of each cluster, ascending. No cluster is empty.
    pub members: Vec<Vec<u32>>,
}

impl Clustering {
    /// Builds clusters of about `size` codes.
    pub fn new(codes: &Vectors, size: usize, exec: &Exec) -> Result<Self> {
        let is_leaf = |group: &Vec<u32>| 2 * group.len() < 3 * size;
        let mut indices = vec![arange(codes.len())];
        // The root is split by all threads, and each later group by one.
        if !is_leaf(&indices[0]) {
            indices = split(codes, &indices[0], size, exec)?;
        }
        while !indices.iter().all(is_leaf) {
            let start_serial = || Control::new().threads(1).start();
            let parts = exec.map(indices, start_serial, |serial, group| {
                if is_leaf(&group) { Ok(vec![group]) } else { split(codes, &group, size, serial) }
            })?;
            indices = parts.into_iter().flatten().collect();
        }
        let mut clustering =
            Self { centroids: Vectors::zeros(0, codes.word_count), members: indices };
        for _ in 0..REFINE_ITERATIONS {
            clustering = clustering.refine(codes, exec)?;
        }
        Ok(clustering)
    }

    /// One Lloyd iteration, restricted to nearby centroids.
    fn refine(self, codes: &Vectors, exec: &Exec) -> Result<Self> {
        let means =
            exec.map(&self.members, || (), |_, cluster| Ok(compute_mean(codes, cluster)))?;
        let centroids = Vectors { word_count: codes.word_count, words: means.concat() };
        let panels = Panels::new(&centroids);
        let clusters = self.members.iter().zip(centroids.iter()).collect::<Vec<_>>();
        let reassignments = exec.map(
            clusters,
            || (),
            |_, (indices, centroid)| {
                let nearby = panels.find_top_k(centroid, NEARBY_CENTROIDS);
                let nearest =
                    Panels::new(&centroids.select(&nearby)).find_nearest(&codes.select(indices));
                Ok(nearest.into_iter().map(|choice| nearby[choice as usize]).collect::<Vec<_>>())
            },
        )?;

        let mut labels = vec![0; codes.len()];
        for (&index, &label) in self.members.iter().flatten().zip(reassignments.iter().flatten()) {
            labels[index as usize] = label;
        }
        let mut indices = group_by_label(0..codes.len() as u32, &labels, centroids.len());
        let used: Vec<_> = (0..indices.len() as u32)
            .filter(|&cluster| !indices[cluster as usize].is_empty())
            .collect();
        indices.retain(|cluster| !cluster.is_empty());
        Ok(Self { centroids: centroids.select(&used), members: indices })
    }
}

/// Distributes `items` into `count` groups by their `labels`, in their original order.
pub(super) fn group_by_label(
    items: impl Iterator<Item = u32>,
    labels: &[u32],
    count: usize,
) -> Vec<Vec<u32>> {
    let mut sizes = vec![0; count];
    labels.iter().for_each(|&group| sizes[group as usize] += 1);
    let mut indices: Vec<_> = sizes.into_iter().map(Vec::with_capacity).collect();
    items.zip(labels).for_each(|(item, &group)| indices[group as usize].push(item));
    indices
}

/// Splits `group` into at least two clusters.
fn split(codes: &Vectors, group: &[u32], size: usize, exec: &Exec) -> Result<Vec<Vec<u32>>> {
    let count = ((group.len() + size / 2) / size).clamp(2, MAX_BRANCHING);
    let sample = codes.select(&stratified_sample(group, count * SAMPLES_PER_CENTROID, 0));
    let mut centroids = sample.select(&stratified_sample(&arange(sample.len()), count, 0));
    for _ in 0..SPLIT_ITERATIONS {
        let nearest = Panels::new(&centroids).find_nearest(&sample);
        let parts = group_by_label(0..sample.len() as u32, &nearest, count);
        centroids.words = parts
            .iter()
            .filter(|part| !part.is_empty())
            .flat_map(|part| compute_mean(&sample, part))
            .collect();
    }
    let centroids = Panels::new(&centroids);
    let assign = |_: &mut (), batch: &[u32]| Ok(centroids.find_nearest(&codes.select(batch)));
    let nearest = exec.map(group.chunks(CODES_PER_TASK), || (), assign)?.concat();
    let mut parts = group_by_label(group.iter().copied(), &nearest, count);
    parts.retain(|part| !part.is_empty());
    // k-means cannot split equal codes, and very unbalanced splits take quadratic time.
    if parts.iter().any(|part| part.len() > group.len() - group.len().div_ceil(16)) {
        parts = parts
            .iter()
            .flat_map(|part| part.chunks(group.len().div_ceil(2)))
            .map(<[u32]>::to_vec)
            .collect();
    }
    Ok(parts)
}

/// The mean code, rounded toward zero so that its norm does not exceed that of the longest code.
fn compute_mean(codes: &Vectors, indices: &[u32]) -> Vec<i32> {
    let mut sums = vec![0i64; 2 * codes.word_count];
    vectorized!(_ => for &index in indices {
        let values = coordinates(codes.get(index as usize));
        sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += i64::from(value));
    });
    let mut words = vec![0; codes.word_count];
    let out: &mut [i16] = bytemuck::cast_slice_mut(&mut words);
    out.iter_mut().zip(sums).for_each(|(out, sum)| *out = (sum / indices.len() as i64) as i16);
    words
}
