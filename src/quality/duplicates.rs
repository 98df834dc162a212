//! Groups of equal rows. All rows of a group tie, so without grouping, searching and ranking take
//! time quadratic in the size of a group.

use crate::adjacency::{Adjacency, NONE, Neighbor, arange};
use crate::duplicates::UniqueRows;
use crate::error::Result;
use crate::neighbors::{Filter, MetricSpace, QueryKind, Search, Searchable};
use crate::pairwise::sample::stratified_sample;
use crate::parallel::Exec;
use crate::rows::Rows;

/// The sample has this factor times `sqrt(row_count)` rows. If each row has m - 1 duplicates, about
/// 8 (m - 1) pairs of the sample are equal.
const SAMPLE_FACTOR: usize = 4;
/// The duplicates in the sample from which grouping is faster: m is then about 4.
const MIN_SAMPLE_DUPLICATES: usize = 24;

/// Groups are numbered in the order of their first rows, so ties between groups keep the row order.
pub(super) struct DuplicateGroups {
    pub first_rows: Vec<u32>,
    /// The rows of each group, ascending.
    pub members: Vec<Vec<u32>>,
    /// The group of each row.
    group_of: Vec<u32>,
}

impl DuplicateGroups {
    /// `None` if a sample shows too few duplicates to matter.
    pub fn find_if_frequent(rows: &Rows<'_>, exec: &Exec) -> Result<Option<Self>> {
        let sample = stratified_sample(&arange(rows.len()), SAMPLE_FACTOR * rows.len().isqrt(), 0);
        let unique_count = UniqueRows::find(&rows.select_on(&sample, exec)?, exec)?.first.len();
        // Stratified sampling finds few pairs in sorted rows, where duplicates are adjacent.
        let has_equal_successor = |&&row: &&u32| {
            let next = (row as usize + 1) % rows.len();
            rows.read(row as usize, &mut Vec::new()) == rows.read(next, &mut Vec::new())
        };
        let is_frequent = sample.len() - unique_count >= MIN_SAMPLE_DUPLICATES
            || 2 * sample.iter().filter(has_equal_successor).count() > sample.len();
        is_frequent.then(|| Self::find(rows, exec)).transpose()
    }

    pub fn find(rows: &Rows<'_>, exec: &Exec) -> Result<Self> {
        let unique_rows = UniqueRows::find(rows, exec)?;
        let mut group_of_vertex = vec![NONE; unique_rows.first.len()];
        let mut groups = Self { first_rows: Vec::new(), members: Vec::new(), group_of: Vec::new() };
        for (&vertex, row) in unique_rows.vertex.iter().zip(0..) {
            let group = &mut group_of_vertex[vertex as usize];
            if *group == NONE {
                *group = groups.members.len() as u32;
                groups.first_rows.push(row);
                groups.members.push(Vec::new());
            }
            groups.members[*group as usize].push(row);
            groups.group_of.push(*group);
        }
        Ok(groups)
    }

    /// The rows that are equal to `row`, itself included.
    pub fn get_members(&self, row: u32) -> &[u32] {
        &self.members[self.group_of[row as usize] as usize]
    }

    /// The `count` nearest neighbors of each row of `space`, from a search of one row per group.
    ///
    /// A group's `count + 1` nearest rows, its own included, are among the first `count + 1` rows
    /// of itself and of its `count` nearest groups.
    pub fn find_neighbors(
        &self,
        space: &MetricSpace,
        count: usize,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let first_rows = &self.first_rows;
        let kind = QueryKind::Nearest(count);
        let search = Search {
            queries: first_rows,
            candidates: Some(first_rows),
            kind,
            filter: Filter::Itself,
        };
        let mut nearest_rows = Adjacency::default();
        let mut rows = Vec::new();
        for (&index, others) in first_rows.iter().zip(space.search(search, exec)?.iter()) {
            for group in [Neighbor { index, distance: 0.0 }].iter().chain(others) {
                if rows.get(count).is_some_and(|kth: &Neighbor| kth.distance < group.distance) {
                    break;
                }
                let members = self.get_members(group.index);
                rows.extend(
                    members.iter().take(count + 1).map(|&index| Neighbor { index, ..*group }),
                );
            }
            rows.sort_unstable_by_key(|row| row.key());
            nearest_rows.push(rows.drain(..).take(count + 1));
            exec.check_cancelled()?;
        }
        let lists = self.group_of.iter().zip(0..).map(|(&group, row)| {
            nearest_rows[group as usize]
                .iter()
                .copied()
                .filter(move |other| other.index != row)
                .take(count)
        });
        Ok(lists.collect())
    }
}
