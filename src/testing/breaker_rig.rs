//! Controllers that write one object, under the real watch, detector, breaker list and guards.
//!
//! The clock is injected. A write that waits is stored later, and fails if another got there first.

use std::sync::Arc;

use serde_json::{Value, json};

use super::rig::Rig;
use super::simulation::{Simulation, Who};
use super::{config, review};
use crate::guards::Guards;
use crate::guards::breakers::{Breaker, BreakerList, BreakerTable, Eligibility};
use crate::guards::rollouts::SharedBudget;
use crate::loops::Loop;
use crate::model::{Action, Mode, Phase, Write};
use crate::telemetry::Metrics;
use crate::util::{Span, Time};
use crate::webhook::{Answered, Observer, Response};

const LEADERS_TICK: Span = Span::millis(200);
/// The first delay of the workqueue's rate limiter.
const RETRY_AFTER: Span = Span::millis(5);

/// What makes a controller reconcile.
#[derive(Clone, Copy, Debug)]
pub enum Wakes {
    /// Each stored version does, and the reconcile takes so many milliseconds.
    AtEachVersion(u32),
    /// It sleeps for so many milliseconds after each write.
    OnATimer(u32),
}

/// Which pod gets a call.
#[derive(Clone, Copy, Debug)]
pub enum Routing {
    /// One pod gets all calls of `/mutate`, and the other all of `/validate`.
    ByPath,
    ByWriter,
    /// By the bits of this number, one for each call.
    Mixed(u64),
}

/// Edits the object, given the time and how many of the controller's writes have succeeded.
pub type Reconcile = Box<dyn Fn(&mut Value, Time, usize)>;

struct Controller {
    who: Who,
    wakes: Wakes,
    reconcile: Reconcile,
    due: Option<Time>,
    under_way: Option<Attempt>,
    waited: Span,
    successes: usize,
}

struct Attempt {
    found: Value,
    sent: Value,
    admitted: Value,
}

/// A write that has succeeded.
#[derive(Debug)]
pub struct Success {
    pub who: Who,
    pub time: Time,
    pub sent: Value,
    pub stored: Value,
    pub is_new_version: bool,
    /// Over all of its attempts.
    pub waited: Span,
}

struct Pod {
    rig: Rig,
    table: Arc<BreakerTable>,
    observer: Observer,
}

pub struct BreakerRig {
    pub cluster: Simulation,
    pub routing: Routing,
    pub is_validating_only: bool,
    pub successes: Vec<Success>,
    object: Value,
    /// The first leads.
    pods: [Pod; 2],
    list: BreakerList,
    controllers: Vec<Controller>,
    next_tick: Time,
}

impl BreakerRig {
    pub fn new(config_text: &str, object: Value) -> Self {
        let mut cluster = Simulation::new(config_text);
        cluster.create(["installer", "installer"], &object);
        let pods = [(); 2].map(|()| {
            let table = Arc::<BreakerTable>::default();
            let mut rig = Rig::new(config_text, Value::Null);
            rig.guards = Guards::new(SharedBudget::default(), table.clone());
            let observer = Observer {
                counter: Arc::default(),
                metrics: Arc::new(Metrics::new(&[])),
                discovery: None,
                has_probes: true,
            };
            Pod {
                rig,
                table,
                observer,
            }
        });
        cluster.pods = pods
            .iter()
            .map(|pod| pod.observer.counter.clone())
            .collect();
        cluster.breakers = pods[0].table.clone();
        BreakerRig {
            next_tick: cluster.now,
            cluster,
            routing: Routing::ByPath,
            is_validating_only: false,
            successes: Vec::new(),
            object,
            pods,
            list: BreakerList::default(),
            controllers: Vec::new(),
        }
    }

    pub fn start(
        &mut self,
        who: Who,
        wakes: Wakes,
        reconcile: impl Fn(&mut Value, Time, usize) + 'static,
    ) {
        let (Wakes::AtEachVersion(millis) | Wakes::OnATimer(millis)) = wakes;
        self.controllers.push(Controller {
            who,
            wakes,
            reconcile: Box::new(reconcile),
            due: Some(self.cluster.now + Span::millis(millis)),
            under_way: None,
            waited: Span::ZERO,
            successes: 0,
        });
    }

    pub fn reconfigure(&mut self, config_text: &str) {
        self.cluster.config = config(config_text);
        for pod in &mut self.pods {
            pod.rig.config = config(config_text);
        }
    }

    pub fn stop_all(&mut self) {
        self.controllers.clear();
    }

    pub fn stored(&self) -> &Value {
        self.cluster.get(&self.object)
    }

    /// Returns the writes that succeed in that time.
    pub fn run_for(&mut self, secs: u32) -> &[Success] {
        let earlier = self.successes.len();
        let end = self.cluster.now + Span::secs(secs);
        loop {
            let due = self.controllers.iter().enumerate();
            let next = due
                .filter_map(|(position, one)| Some((one.due?, position)))
                .min();
            let (time, position) = next.filter(|(time, _)| *time < self.next_tick).unzip();
            let time = time.unwrap_or(self.next_tick);
            self.cluster.wait_until(time.min(end));
            match position {
                _ if time > end => return &self.successes[earlier..],
                Some(position) => self.take_turn(position),
                None => self.lead(),
            }
        }
    }

    /// One write by a writer that is no controller here. It fails the test if it has to wait.
    pub fn write_once(&mut self, who: Who, edit: impl Fn(&mut Value) + 'static) -> &Success {
        self.start(who, Wakes::AtEachVersion(0), move |object, _, _| {
            edit(object)
        });
        let earlier = self.successes.len();
        self.take_turn(self.controllers.len() - 1);
        self.controllers.pop();
        self.successes.get(earlier).expect("it is answered at once")
    }

    pub fn loops(&self) -> Vec<Loop> {
        self.cluster.leader.detector.ledger.loops()
    }

    pub fn listed_breakers(&self) -> Vec<Breaker> {
        Breaker::listed(self.list.breakers.clone(), self.cluster.now)
    }

    fn lead(&mut self) {
        self.next_tick = self.cluster.now + LEADERS_TICK;
        let rules = Eligibility {
            config: &self.cluster.config,
            namespace_label: &|_| None,
            is_registered: true,
            can_add_rules: true,
            is_validating_only: self.is_validating_only,
        };
        let news: Vec<_> = self
            .pods
            .iter()
            .flat_map(|pod| pod.table.news(self.cluster.now))
            .collect();
        let ledger = &mut self.cluster.leader.detector.ledger;
        self.list.update(
            &ledger.loops_and_heartbeats(),
            &news,
            &self.cluster.stored_steps,
            &rules,
            self.cluster.now,
        );
        ledger.set_remarks(std::mem::take(&mut self.list.remarks));
        let in_lease: Vec<Breaker> = serde_json::from_value(json!(self.list.breakers)).unwrap();
        for pod in &self.pods {
            pod.table.replace(&in_lease);
        }
    }

    fn take_turn(&mut self, position: usize) {
        let now = self.cluster.now;
        if let Some(attempt) = self.controllers[position].under_way.take() {
            return self.finish(position, attempt);
        }
        let found = self.stored().clone();
        let mut sent = found.clone();
        let controller = &self.controllers[position];
        (controller.reconcile)(&mut sent, now, controller.successes);
        if sent == found {
            self.controllers[position].waited = Span::ZERO;
            return self.rest(position);
        }
        let who = controller.who;
        let mut admitted =
            self.cluster
                .as_reviewed(who, subresource_of(&found, &sent), &found, sent.clone());
        let request =
            json!({"userInfo": {"username": who[0]}, "subResource": subresource_of(&found, &sent)});
        let mut wait = Span::ZERO;
        for phase in [Phase::Mutate, Phase::Validate]
            .into_iter()
            .skip(self.is_validating_only.into())
        {
            let Pod { rig, observer, .. } = &mut self.pods[self.routing.pod_for(phase, position)];
            (rig.now, rig.stored, rig.request) = (now, found.clone(), request.clone());
            rig.is_validating_only = self.is_validating_only;
            let answer = rig.call(&admitted, phase);
            assert!(answer.is_allowed, "{:?}", answer.findings);
            let review = review(&found, &admitted, &request);
            let write = &Write::from_review(review.root()).unwrap();
            let answered = Answered {
                write,
                phase,
                mode: Mode::Enforce,
                is_asked_for: rig.guards.iter().any(|guard| guard.asks_for(write)),
                findings: &answer.findings,
                response: &Response::default(),
            };
            observer.observe(&answered, &rig.config, now);
            admitted = answer.patched;
            for finding in answer.findings {
                if let Action::Slow(span) = finding.action {
                    wait = span;
                }
            }
        }
        let attempt = Attempt {
            found,
            sent,
            admitted,
        };
        if wait == Span::ZERO {
            return self.finish(position, attempt);
        }
        let controller = &mut self.controllers[position];
        controller.waited = controller.waited + wait;
        controller.due = Some(now + wait);
        controller.under_way = Some(attempt);
    }

    fn finish(
        &mut self,
        position: usize,
        Attempt {
            found,
            sent,
            admitted,
        }: Attempt,
    ) {
        let now = self.cluster.now;
        if *self.stored() != found {
            self.controllers[position].due = Some(now + RETRY_AFTER);
            return;
        }
        self.rest(position);
        let is_new_version = admitted != found;
        if is_new_version {
            self.cluster.store("MODIFIED", admitted);
        }
        let stored = self.stored().clone();
        let controller = &mut self.controllers[position];
        controller.successes += 1;
        self.successes.push(Success {
            who: controller.who,
            time: now,
            sent,
            stored,
            is_new_version,
            waited: std::mem::take(&mut controller.waited),
        });
        if is_new_version {
            self.wake_those_with_work();
        }
    }

    /// A reconcile that finds nothing to do takes no time.
    fn wake_those_with_work(&mut self) {
        let now = self.cluster.now;
        let stored = self.stored().clone();
        for controller in &mut self.controllers {
            if let Wakes::AtEachVersion(millis) = controller.wakes {
                let due = now + Span::millis(millis);
                let mut desired = stored.clone();
                (controller.reconcile)(&mut desired, due, controller.successes);
                if desired == stored {
                    controller.waited = Span::ZERO;
                } else {
                    controller.due.get_or_insert(due);
                }
            }
        }
    }

    fn rest(&mut self, position: usize) {
        let controller = &mut self.controllers[position];
        controller.due = match controller.wakes {
            Wakes::AtEachVersion(_) => None,
            Wakes::OnATimer(millis) => Some(self.cluster.now + Span::millis(millis)),
        };
    }
}

impl Routing {
    fn pod_for(&mut self, phase: Phase, controller: usize) -> usize {
        match self {
            Routing::ByPath => usize::from(phase == Phase::Validate),
            Routing::ByWriter => controller % 2,
            Routing::Mixed(bits) => {
                *bits = bits.rotate_left(1);
                (*bits % 2) as usize
            }
        }
    }
}

fn subresource_of(found: &Value, sent: &Value) -> &'static str {
    if found["status"] == sent["status"] {
        ""
    } else {
        "status"
    }
}
