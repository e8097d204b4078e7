//! What each step does to the metadata. All of it runs on the copy that is becoming the next epoch.

use gyre_model::Token;
use gyre_model::schema::SchemaEdit;
use uuid::Uuid;

use super::{Goal, Move, Side, Stage, Step};
use crate::{Conflict, Member, Metadata, NodeId, Placement};

impl Metadata {
    pub(crate) fn take_step(&mut self, step: Step) -> Result<(), Conflict> {
        self.check(&step).map_err(|_| Conflict)?;
        match step {
            Step::Admit(member) if self.member(member.id).is_none() => self.admit(member),
            Step::Decommission(node) if !self.goals().any(|goal| goal.leaver() == Some(node)) => {
                if self.is_owner(node) { self.waiting.push(Goal::Leave(node)) } else { self.lose(node) }
            }
            Step::Remove { node, .. } => self.lose(node),
            Step::Begin { goal, based_on, tokens } if based_on == self.placed_at && self.moving.is_none() => {
                self.begin(goal, &tokens)?;
            }
            Step::Report { node, since, percent } => {
                let moving = self.moving.as_mut().filter(|moving| moving.since == since).ok_or(Conflict)?;
                let done = moving.duties.get_mut(&node).ok_or(Conflict)?;
                *done = percent.clamp(*done, 100);
            }
            Step::RollBack { since } if self.reversible().is_some_and(|moving| moving.since == since) => {
                self.roll_back();
            }
            _ => return Err(Conflict),
        }
        self.advance();
        Ok(())
    }

    /// Applies an edit of the schema, but makes a goal of a replication for which data has to move.
    pub(crate) fn edit_schema(&mut self, mut edit: SchemaEdit) {
        match &mut edit {
            SchemaEdit::DropKeyspace { name } => self.forget_replication(name),
            SchemaEdit::PutKeyspace { name, settings } => match self.intended_replication(name) {
                None => {}
                Some(intended) if *intended == settings.replication => {
                    settings.replication = self.schema.keyspaces[name].settings.replication.clone();
                }
                Some(_) => {
                    self.forget_replication(name);
                    let (keyspace, holders) = (&self.schema.keyspaces[name], self.holders());
                    let present = keyspace.settings.replication.clone();
                    let [old, new] = [&present, &settings.replication].map(|it| Placement::new(&holders, it));
                    let stays =
                        present == settings.replication || self.moving.is_none() && old.ranges().eq(new.ranges());
                    if stays || keyspace.tables.is_empty() {
                        self.placed_at = self.epoch;
                    } else {
                        let replication = std::mem::replace(&mut settings.replication, present);
                        self.waiting.push(Goal::Replicate { keyspace: name.clone(), replication });
                    }
                }
            },
            _ => {}
        }
        self.schema.apply(edit);
    }

    fn forget_replication(&mut self, keyspace: &str) {
        if self.reversible().is_some_and(|moving| moving.goal.replication_of(keyspace).is_some()) {
            self.roll_back();
        }
        self.waiting.retain(|goal| goal.replication_of(keyspace).is_none());
    }

    fn admit(&mut self, member: Member) {
        if let Some(namesake) = self.named(&member.name) {
            self.lose(namesake.id);
        }
        let forerunner = self.lost.iter().find(|lost| lost.name == member.name && lost.datacenter == member.datacenter);
        match forerunner.map(|lost| lost.id) {
            Some(lost) => {
                self.roll_back();
                self.waiting.retain(|goal| goal.leaver() != Some(lost));
                self.waiting.insert(0, Goal::Replace { lost, by: member.id });
            }
            None => self.waiting.push(Goal::Join(member.id)),
        }
        self.members.push(Member { tokens: Vec::new(), ..member });
    }

    /// Ends a membership for good. The node's tokens stay until its ranges have other replicas.
    fn lose(&mut self, node: NodeId) {
        if self.reversible().is_some_and(|moving| self.is_owner(node) || moving.goal.newcomer() == Some(node)) {
            self.roll_back();
        }
        self.waiting.retain(|goal| ![Goal::Join(node), Goal::Leave(node)].contains(goal));
        for goal in &mut self.waiting {
            if let Goal::Replace { lost, by } = *goal
                && by == node
            {
                *goal = Goal::Remove(lost);
            }
        }
        if let Some(moving) = &mut self.moving {
            moving.duties.remove(&node);
        }
        if let Some(owner) = self.member(node).filter(|member| member.is_owner()) {
            self.lost.push(owner.clone());
            self.waiting.insert(0, Goal::Remove(node));
        }
        self.dismiss(node);
    }

    fn dismiss(&mut self, node: NodeId) {
        self.members.retain(|member| member.id != node);
        self.departed.insert(node);
        self.placed_at = self.epoch;
    }

    fn begin(&mut self, goal: Goal, tokens: &[(NodeId, Token)]) -> Result<(), Conflict> {
        let position = self.waiting.iter().position(|waiting| *waiting == goal).ok_or(Conflict)?;
        self.waiting.remove(position);
        let other = self.side_after(&goal, tokens);
        if self.strands_data(&other) {
            return Err(Conflict);
        }
        self.moving = Some(Move { goal, stage: Stage::Preparing, since: self.epoch, duties: [].into(), other });
        self.enter(Stage::Preparing, self.gainers());
        Ok(())
    }

    pub(crate) fn side_after(&self, goal: &Goal, tokens: &[(NodeId, Token)]) -> Side {
        let mut holders: Vec<Member> = self.members.iter().chain(&self.lost).cloned().collect();
        for holder in &mut holders {
            holder.tokens.extend(tokens.iter().filter(|(node, _)| *node == holder.id).map(|(_, token)| token));
            holder.tokens.sort();
        }
        holders.retain(|holder| holder.is_owner() && goal.leaver() != Some(holder.id));
        let keyspace = match goal {
            Goal::Replicate { keyspace, replication } => Some((keyspace.clone(), replication.clone())),
            _ => None,
        };
        Side { holders, keyspace }
    }

    /// Passes each stage in which no duty is left.
    fn advance(&mut self) {
        while let Some(moving) = self.moving.as_ref().filter(|moving| moving.awaited().next().is_none()) {
            let owners = self.owners().map(|member| member.id).collect();
            match moving.stage {
                // A keyspace may have been created since the move began.
                Stage::Preparing if self.strands_data(&moving.other) => self.roll_back(),
                Stage::Preparing => {
                    self.placed_at = self.epoch;
                    self.enter(Stage::Announcing, owners);
                }
                Stage::Announcing => self.enter(Stage::Copying, self.transfers().iter().map(|it| it.to).collect()),
                Stage::Copying => {
                    self.switch_sides();
                    self.enter(Stage::Switching, owners);
                }
                Stage::Switching => {
                    self.placed_at = self.epoch;
                    if let Some(Move { goal: Goal::Leave(node), .. }) = self.moving.take() {
                        self.dismiss(node);
                    }
                }
            }
        }
    }

    fn enter(&mut self, stage: Stage, on_duty: Vec<NodeId>) {
        let moving = self.moving.as_mut().expect("a move is under way");
        (moving.stage, moving.since) = (stage, self.epoch);
        moving.duties = on_duty.into_iter().map(|node| (node, 0)).collect();
    }

    fn switch_sides(&mut self) {
        let holders = self.holders();
        let other = &mut self.moving.as_mut().expect("a move is under way").other;
        for member in self.members.iter_mut().chain(&mut self.lost) {
            let after = other.holders.iter().find(|holder| holder.id == member.id);
            member.tokens = after.map(|holder| holder.tokens.clone()).unwrap_or_default();
        }
        self.lost.retain(Member::is_owner);
        other.holders = holders;
        if let Some((name, replication)) = &mut other.keyspace {
            let keyspace = self.schema.keyspaces.get(name).expect("dropping it ends the move");
            let mut settings = keyspace.settings.clone();
            std::mem::swap(&mut settings.replication, replication);
            self.schema.apply(SchemaEdit::PutKeyspace { name: name.clone(), settings });
            self.schema.version = Uuid::from_u128(self.schema.version.as_u128().wrapping_add(1));
        }
        self.placed_at = self.epoch;
    }

    /// Does nothing once reads have switched.
    fn roll_back(&mut self) {
        if let Some(moving) = self.moving.take_if(|moving| moving.stage < Stage::Switching) {
            self.waiting.insert(0, moving.goal);
            self.placed_at = self.epoch;
        }
    }

    /// The move under way, if it can still be rolled back.
    pub fn reversible(&self) -> Option<&Move> {
        self.moving.as_ref().filter(|moving| moving.stage < Stage::Switching)
    }
}
