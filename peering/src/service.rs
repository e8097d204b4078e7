//! What a node answers to its peers. Until it has started, it only says where it stands, and the rest waits.

use std::sync::Arc;

use gyre_model::codec;
use gyre_ring::{Handler, Member, NodeId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use uuid::Uuid;

use crate::founding::{Charter, Roster, Standing};
use crate::link::Link;
use crate::log::{Log, Rpc};
use crate::membership;

/// What nodes ask each other about the ring itself. Each question has a stream of its own.
#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered with a [`Standing`].
    Standing,
    /// From an empty node. Answered with nothing or a [`membership::Denial`].
    Admit(Member),
    /// Answered with a [`membership::Regard`].
    Regard {
        cluster_id: Uuid,
        node: NodeId,
    },
    /// The asker is about to stop. Answered with nothing, once the calls that it has been sent are over.
    Leaving,
    Log {
        cluster_id: Uuid,
        rpc: Box<Rpc>,
    },
}

pub struct Service {
    standing: Mutex<Standing>,
    started: SetOnce<(Arc<dyn Handler>, Arc<Log>)>,
}

impl Service {
    pub fn new(roster: Roster, charter: Option<Charter>) -> Self {
        Self {
            standing: Mutex::new(charter.map_or(Standing::Empty(roster), Standing::InRing)),
            started: SetOnce::new(),
        }
    }

    pub fn adopt(&self, charter: Charter) {
        *self.standing.lock() = Standing::InRing(charter);
    }

    pub fn start(&self, handler: Arc<dyn Handler>, log: Arc<Log>) {
        assert!(self.started.set((handler, log)).is_ok(), "a node starts once");
    }

    pub async fn handler(&self) -> &Arc<dyn Handler> {
        &self.started.wait().await.0
    }

    /// `None` if this node cannot answer, and the asker should try later or elsewhere.
    pub async fn answer(&self, question: Question, link: &Link) -> Option<Vec<u8>> {
        match question {
            Question::Standing => Some(codec::encode(&*self.standing.lock())),
            Question::Admit(newcomer) => {
                Some(codec::encode(&membership::admit(&self.started.get()?.1, newcomer).await))
            }
            Question::Regard { cluster_id, node } => {
                Some(codec::encode(&membership::regard(&self.started.get()?.1, cluster_id, node)))
            }
            Question::Leaving => {
                link.see_off().await;
                Some(codec::encode(&()))
            }
            Question::Log { cluster_id, rpc } => self.started.wait().await.1.answer(cluster_id, *rpc).await,
        }
    }
}
