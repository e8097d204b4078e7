//! The rows of `system_views.moves`: how the ring is changing.

use gyre_ring::{Goal, Metadata, NodeId, Stage, Transport};

use super::row::Row;

pub(super) fn rows(metadata: &Metadata, transport: &dyn Transport) -> Vec<Row> {
    let row = |(position, goal): (usize, &Goal)| {
        let moving = metadata.moving.as_ref().filter(|_| position == 0);
        let (stage, needed): (_, Vec<NodeId>) = match moving {
            None => ("waiting", metadata.owners().map(|owner| owner.id).chain(goal.newcomer()).collect()),
            Some(moving) => match moving.stage {
                Stage::Preparing => ("preparing", moving.awaited().collect()),
                Stage::Announcing => ("announcing", moving.awaited().collect()),
                Stage::Copying => ("copying", metadata.in_service()),
                Stage::Switching => ("switching", moving.awaited().collect()),
            },
        };
        let down = needed.into_iter().filter(|&node| !transport.is_up(node)).map(|node| metadata.name_of(node));
        Row::default()
            .with("position", position)
            .with("subject", metadata.subject(goal))
            .with("change", metadata.describe(goal))
            .with("stage", stage)
            .with("progress", moving.map_or(0, |moving| moving.percent()))
            .with("down", down.collect::<Vec<_>>().join(", "))
    };
    metadata.goals().enumerate().map(row).collect()
}

pub(super) fn state(metadata: &Metadata, node: NodeId) -> &'static str {
    if metadata.goals().any(|goal| goal.leaver() == Some(node)) {
        "leaving"
    } else if metadata.is_owner(node) {
        "normal"
    } else {
        "joining"
    }
}
