//! The rule that turns neighbor lists into weighted edges, for training rows and for queries.

use crate::adjacency::{Adjacency, Neighbor};
use crate::error::{Result, ensure};
use crate::graph::MAX_LENGTH;
use crate::neighbors::{Filter, QueryKind, Search, Searchable};
use crate::parallel::Exec;

/// A query within this fraction of a vertex's neighbor radius is a duplicate of that vertex.
const DUPLICATE_TOLERANCE: f64 = 1e-7;

pub(crate) struct EdgeRule {
    pub rule: QueryKind,
    pub mutual: bool,
    pub conformal: bool,
    /// One per vertex for a mutual or conformal graph, and otherwise empty.
    pub scales: Vec<LocalScale>,
}

#[derive(Clone, Copy)]
pub(crate) struct LocalScale {
    /// The distance to the vertex's farthest neighbor.
    pub radius: f64,
    /// The mean distance to the vertex's neighbors. Always positive.
    pub mean_distance: f64,
}

impl EdgeRule {
    pub fn new(neighbors: &Adjacency, rule: QueryKind, mutual: bool, conformal: bool) -> Self {
        let lists = neighbors.iter().filter(|_| mutual || conformal);
        let mut scales: Vec<_> =
            lists.map(|links| LocalScale::new(&links[..links.len().min(rule.count())])).collect();
        // Clamp a mean of 0 (all neighbors are duplicates) to the smallest positive mean, and
        // replace NaN (no neighbors) by the largest.
        let means = scales
            .iter()
            .map(|scale| scale.mean_distance)
            .filter(|&mean_distance| mean_distance > 0.0);
        let (min_mean, max_mean) =
            (means.clone().reduce(f64::min).unwrap_or(1.0), means.reduce(f64::max).unwrap_or(1.0));
        for scale in &mut scales {
            scale.mean_distance = if scale.mean_distance.is_nan() {
                max_mean
            } else {
                scale.mean_distance.max(min_mean)
            };
        }
        Self { rule, mutual, conformal, scales }
    }

    /// Whether the graph is neither mutual nor conformal.
    pub fn is_plain(&self) -> bool {
        !self.mutual && !self.conformal
    }

    /// The neighbor count k, or `None` for a radius graph.
    pub fn neighbor_count(&self) -> Option<usize> {
        match self.rule {
            QueryKind::Nearest(count) => Some(count),
            QueryKind::Within(_) => None,
        }
    }

    /// The weight of the edge between vertices `a` and `b`, which are `distance` apart.
    pub fn edge_weight(&self, a: u32, b: u32, distance: f64) -> f64 {
        if self.conformal {
            self.scales[a as usize].rescale(self.scales[b as usize].mean_distance, distance)
        } else {
            distance
        }
    }

    /// The weighted edges of each query. A list is empty only if a sparse matrix stores no entry
    /// for that query.
    pub fn connect_queries(
        &self,
        space: &dyn Searchable,
        queries: &[u32],
        among: Option<&[u32]>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let neighbors = self.search_neighbors(space, queries, among, exec)?;
        if self.is_plain() {
            return Ok(neighbors);
        }
        let mut lists = Adjacency::with_capacity(queries.len(), neighbors.entries().len());
        neighbors.iter().for_each(|links| self.push_query_edges(links, &mut lists));
        Ok(lists)
    }

    /// Each query's neighbors, with unscaled distances. A query with none inside the radius gets
    /// its nearest vertex.
    pub fn search_neighbors(
        &self,
        space: &dyn Searchable,
        queries: &[u32],
        among: Option<&[u32]>,
        exec: &Exec,
    ) -> Result<Adjacency> {
        let search = |queries: &[u32], rule| {
            exec.stage("neighbors", queries.len(), || {
                space.search(
                    Search { queries, candidates: among, kind: rule, filter: Filter::None },
                    exec,
                )
            })
        };
        let found = search(queries, self.rule)?;
        let isolated = queries.iter().zip(found.iter()).filter(|(_, links)| links.is_empty());
        let isolated: Vec<_> = isolated.map(|(&query, _)| query).collect();
        if isolated.is_empty() {
            return Ok(found);
        }
        let nearest = search(&isolated, QueryKind::Nearest(1))?;
        let mut nearest = nearest.iter();
        let lists = found.iter().map(|links| match links {
            [] => nearest.next().unwrap_or(links).iter().copied(),
            _ => links.iter().copied(),
        });
        Ok(lists.collect())
    }

    fn push_query_edges(&self, links: &[Neighbor], lists: &mut Adjacency) {
        let scale = |link: &Neighbor| self.scales[link.index as usize];
        match links.first() {
            None => lists.push(links.iter().copied()),
            // A duplicate links only to its vertex, and so gets exactly that vertex's geodesics.
            Some(first) if first.distance <= DUPLICATE_TOLERANCE * scale(first).radius => {
                lists.push([Neighbor { distance: 0.0, ..*first }])
            }
            Some(first) => {
                let mean_distance = LocalScale::new(links).mean_distance;
                let retained = links.iter().filter(|link| {
                    !self.mutual
                        || matches!(self.rule, QueryKind::Within(_))
                        || link.index == first.index
                        || link.distance <= scale(link).radius
                });
                lists.push(retained.map(|link| Neighbor {
                    distance: if self.conformal {
                        scale(link).rescale(mean_distance, link.distance)
                    } else {
                        link.distance
                    },
                    ..*link
                }))
            }
        };
    }
}

/// Returns an error that names the first query with no edges, or with a weight whose square could
/// overflow.
pub(crate) fn check_query_links(queries: &[u32], lists: &Adjacency) -> Result<()> {
    for (query, links) in queries.iter().zip(lists.iter()) {
        ensure!(
            !links.is_empty(),
            InvalidInput,
            "row {query} stores no distance to any fitted sample"
        );
        ensure!(
            links.iter().all(|link| link.distance <= MAX_LENGTH),
            InvalidInput,
            "row {query} is too far from the fitted samples; the limit is {MAX_LENGTH:e}"
        );
    }
    Ok(())
}

impl LocalScale {
    fn new(links: &[Neighbor]) -> Self {
        let total: f64 = links.iter().map(|link| link.distance).sum();
        Self {
            radius: links.last().map_or(0.0, |link| link.distance),
            mean_distance: total / links.len() as f64,
        }
    }

    fn rescale(self, other_mean_distance: f64, distance: f64) -> f64 {
        distance / (self.mean_distance.sqrt() * other_mean_distance.sqrt())
    }
}
