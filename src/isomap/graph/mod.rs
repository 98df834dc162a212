//! Step 1: the neighborhood graph, made connected by bridges or by restriction to one component.

mod edge_rule;
mod incremental;
mod row_graph;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(super) use edge_rule::{EdgeRule, LocalScale, check_query_links};
pub(super) use search::GraphProblem;

use super::settings::{Disconnected, Isomap};
use crate::adjacency::Adjacency;
use crate::duplicates::UniqueRows;
use crate::error::{Error, Result};
use crate::graph::{
    Components, Graph, all_bridges, build_neighbor_graph, check_length, spanning_bridges,
};
use crate::ids::Vertex;
use crate::neighbors::{QueryKind, Searchable};
use crate::parallel::Exec;
use crate::paths::ReorderedGraph;

/// Peak bytes per neighbor-list entry during symmetrization: a 16-byte reverse edge, and 12 bytes
/// at each endpoint.
const BYTES_PER_NEIGHBOR: f64 = 40.0;

/// A query's neighbor count rarely exceeds the graph's mean degree by more than this factor.
const MAX_DEGREE_RATIO: usize = 4;

pub(super) struct Neighborhood {
    pub unique_rows: Arc<UniqueRows>,
    pub graph: Graph,
    /// Each vertex's connected component before bridging.
    pub labels: Vec<u32>,
    /// The vertices of the largest component, ascending, if only that component is fitted.
    pub fitted_vertices: Option<Vec<u32>>,
    pub edge_rule: EdgeRule,
    /// The recall of the neighbor search, estimated on a sample.
    pub recall: f64,
    /// The directed neighbor lists, nearest first, with unscaled distances, for `partial_fit`.
    /// `None` for a plain graph, from which they can be recovered, and for format version 1.
    pub neighbor_lists: Option<Adjacency>,
}

impl Neighborhood {
    /// Builds the graph from sorted `neighbors` lists, which may be longer than `rule` needs.
    pub fn new(
        problem: &GraphProblem<'_>,
        neighbors: &Adjacency,
        rule: QueryKind,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<Self> {
        let rule = match (rule, problem.space.max_neighbor_count()) {
            (QueryKind::Nearest(count), Some(max_count)) => {
                QueryKind::Nearest(count.min(max_count))
            }
            _ => rule,
        };
        let entry_count =
            neighbors.entries().len().min(neighbors.len().saturating_mul(rule.count()));
        let describe = || format!("a graph of {} rows", neighbors.len());
        crate::memory::check_memory(
            BYTES_PER_NEIGHBOR * entry_count as f64,
            describe,
            "use fewer neighbors",
        )?;
        let mut graph = build_neighbor_graph(neighbors, rule.count(), settings.mutual, exec)?;
        let components = Components::new(&graph, exec)?;
        let fitted_vertices =
            connect_components(problem, &components, &mut graph, settings.disconnected, exec)?;
        let edge_rule = EdgeRule::new(neighbors, rule, settings.mutual, settings.conformal);
        let first_rows = &problem.unique_rows.first;
        graph.adjacency.update_lists(exec, |vertex, links| {
            for link in links {
                let rows = [vertex, link.index as usize].map(|end| first_rows[end] as usize);
                check_length(rows[0], rows[1], link.distance)?;
                link.distance = edge_rule.edge_weight(vertex as u32, link.index, link.distance);
                check_length(rows[0], rows[1], link.distance)?;
            }
            Ok(())
        })?;
        let neighbor_lists =
            (!edge_rule.is_plain()).then(|| neighbors.truncated(rule.count(), exec)).transpose()?;
        Ok(Self {
            unique_rows: Arc::clone(&problem.unique_rows),
            graph,
            labels: components.labels,
            fitted_vertices,
            edge_rule,
            recall: problem.recall.get(),
            neighbor_lists,
        })
    }

    /// The number of fitted vertices.
    pub fn fitted_count(&self) -> usize {
        self.fitted_vertices.as_ref().map_or(self.graph.len(), Vec::len)
    }

    pub fn is_fitted(&self, vertex: Vertex) -> bool {
        self.fitted_vertices
            .as_ref()
            .is_none_or(|fitted_vertices| fitted_vertices.binary_search(&vertex.0).is_ok())
    }

    /// The subgraph of the fitted vertices, reordered for memory locality.
    pub fn reorder_fitted_graph(&self, exec: &Exec) -> Result<ReorderedGraph> {
        let Some(fitted_vertices) = &self.fitted_vertices else {
            return ReorderedGraph::new(&self.graph, exec);
        };
        let mut local = ReorderedGraph::new(&self.graph.induced(fitted_vertices), exec)?;
        local.order.iter_mut().for_each(|vertex| *vertex = Vertex(fitted_vertices[vertex.index()]));
        Ok(local)
    }

    /// The weighted edges from each of `queries` in `space` to the fitted vertices.
    pub fn connect_queries(
        &self,
        space: &dyn Searchable,
        queries: &[u32],
        exec: &Exec,
    ) -> Result<Adjacency> {
        self.edge_rule.connect_queries(space, queries, self.fitted_vertices.as_deref(), exec)
    }

    /// An estimated upper bound on the edges per query from [`Self::connect_queries`].
    pub fn expected_query_degree(&self) -> usize {
        let mean_degree = self.graph.adjacency.entries().len() / self.graph.len();
        self.edge_rule.rule.count().min(MAX_DEGREE_RATIO * (mean_degree + 1))
    }
}

/// Applies `disconnected`: adds bridges to `graph`, or returns the vertices of the largest
/// component.
fn connect_components(
    problem: &GraphProblem<'_>,
    components: &Components,
    graph: &mut Graph,
    disconnected: Disconnected,
    exec: &Exec,
) -> Result<Option<Vec<u32>>> {
    if components.count == 1 {
        return Ok(None);
    }
    let bridges = match disconnected {
        Disconnected::Bridge => spanning_bridges(problem.space, components, exec)?,
        Disconnected::BridgeAll => all_bridges(problem.space, components, exec)?,
        Disconnected::Largest => {
            let multiplicities = problem.unique_rows.multiplicities();
            let largest = components.find_largest(|vertex| multiplicities[vertex]);
            return Ok(Some(components.vertices(|label| label == largest)));
        }
        Disconnected::Fail => {
            let advice = "use more neighbors or a larger radius, or let the components be bridged";
            return Err(Error::Disconnected { components: components.count, advice });
        }
    };
    *graph = graph.with_edges(&bridges, exec)?;
    Ok(None)
}
