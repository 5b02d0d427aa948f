//! One request to the model, its bill, and what its reply leads to.

use std::collections::HashSet;

use super::worker::{Phase, Worker};
use crate::{
    common::now,
    model::{self, Reply, Request, RequestProgress},
    runtime::{
        MAIN,
        calls::CallInProgress,
        context::report::notice,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{
        Bill, Block, Call, Content, Conversation, Delta, Event, JoinedReply, Level, Message, Origin, Reason, ReplyInfo,
        Role, Status, Surcharges, Usage, format,
    },
};

/// How many replies in a row may be cut short before the agent is given up on.
const MOST_TRUNCATIONS: u32 = 5;
/// The output limit of a model that is not in the table, after one of its replies was cut off.
const UNKNOWN_MODEL_CEILING: u64 = 32_000;
const GO_ON: &str = "Your reply was cut off at the output limit. Go on from exactly where it stopped.";

impl Supervisor {
    /// Starts the job that sends the agent's conversation to the model.
    pub fn request(&mut self, index: usize) {
        let Some(conversation) = self.workers[index].conversation.clone() else { return };
        self.set_status(index, Status::Running, None);
        let send = self.sender(index, conversation);
        self.start_job(index, async move { JobEvent::Replied(send.await) });
    }

    /// Enters the requesting phase, and returns the request to await.
    pub fn sender(
        &mut self,
        index: usize,
        conversation: Conversation,
    ) -> impl Future<Output = Result<Reply, model::Error>> + use<> {
        let profile = &self.log.agent(index).profile;
        let model = profile.model.clone();
        let effort = profile.effort.clone();
        // After a reply was cut off, the next one may use the model's whole output limit.
        let ceiling = self.models.table.info(&model).and_then(|info| info.max_output).unwrap_or(UNKNOWN_MODEL_CEILING);
        let raised = if self.workers[index].run.truncations > 0 { Some(ceiling) } else { None };
        let max_tokens =
            self.config.loaded().number("CLAUDE_CODE_MAX_OUTPUT_TOKENS").map(|tokens| tokens as u64).or(raised);
        let request = Request { model, effort, conversation, max_tokens, attended: self.config.is_attended() };
        let client = self.models.client.clone();
        let sender = self.job_sender(index);
        self.enter(index, Phase::Requesting { request: String::new(), sent: false });
        async move { client.send(request, |progress| sender.send(JobEvent::Progress(progress))).await }
    }

    /// Records that the request was sent, has begun to be billed, or waits for a retry.
    pub fn request_progressed(&mut self, index: usize, progress: RequestProgress) {
        let run = &self.workers[index].run;
        let Phase::Requesting { request, .. } = run.phase() else { return };
        match progress {
            RequestProgress::Sent => {
                // The count alone would repeat an id once a damaged journal has lost a bill.
                let request = format!("r{}-{:06x}", self.log.agent(index).spend.requests, fastrand::u32(..1 << 24));
                let reason = if run.compaction.is_under_way() { Some(Reason::Compaction) } else { None };
                self.enter(index, Phase::Requesting { request: request.clone(), sent: true });
                self.set_status(index, Status::Running, reason);
                self.record_event(index, Event::Requested { request });
            }
            RequestProgress::Started { model, usage, surcharges } => self.bill(index, &model, usage, surcharges, false),
            RequestProgress::Waiting { reason, until } => {
                self.enter(index, Phase::Requesting { request: request.clone(), sent: false });
                self.record_event(
                    index,
                    Event::Status { status: Status::Waiting, reason: Some(reason), until: Some(until) },
                );
            }
            RequestProgress::Delta(delta) => self.stream(index, delta),
            RequestProgress::Alive => self.log.note_output(index, &self.services.guards),
            // The user is told once, so it is said where they will see it.
            RequestProgress::Notice(text) => self.add_note(MAIN, Level::Warning, text),
        }
    }

    fn bill(&mut self, index: usize, model: &str, usage: Usage, surcharges: Surcharges, complete: bool) {
        let run = &self.workers[index].run;
        let Phase::Requesting { request, .. } = run.phase() else { return };
        let models = &self.models.table;
        let asked = &self.log.agent(index).profile.model;
        let mut bill =
            Bill { complete, aside: run.compaction.is_under_way(), ..models.bill(request, model, usage, surcharges) };
        // A local server may answer under another name, but the user's price and window are under the name requested.
        if models.info(model).is_none() && !asked.starts_with("claude-") {
            bill = Bill { window: models.window(asked), cost_usd: models.cost(asked, &usage, surcharges), ..bill };
        }
        bill.window = self.true_window(asked, bill.window);
        let spent = |supervisor: &Self| {
            let lineage = supervisor.log.session().lineage(supervisor.log.agent(index));
            lineage.filter(|owner| owner.budget.is_spent(&owner.subtree)).last().map(|owner| owner.index)
        };
        let before = spent(self);
        self.record_event(index, Event::Billed(bill));
        if let Some(owner) = spent(self).filter(|owner| Some(*owner) != before) {
            self.advance_subtree(owner);
        }
    }

    /// Bills the finished request, and moves the agent on to its calls, its end or a compaction.
    pub fn replied(&mut self, index: usize, reply: Result<Reply, model::Error>) {
        if let Ok(reply) = &reply {
            self.bill(index, &reply.model, reply.usage, reply.surcharges, true);
        }
        let Phase::Requesting { request, .. } = self.workers[index].run.phase() else { return };
        let request = request.clone();
        self.enter(index, Phase::Ready);
        self.workers[index].run.draft = String::new();
        match reply {
            reply if self.workers[index].run.compaction.is_under_way() => self.summarised(index, reply),
            Ok(reply) => self.take_reply(index, &request, reply),
            Err(model::Error::TooLong) => {
                self.update_window(index);
                self.request_too_long(index);
            }
            Err(error) => self.end(index, Status::Failed, Some(Reason::Error(error.to_string()))),
        }
    }

    fn take_reply(&mut self, index: usize, request: &str, reply: Reply) {
        let Reply { id, model, mut content, stop_reason, usage, surcharges, dropped_call, explanation } = reply;
        let Worker { run, conversation, .. } = &mut self.workers[index];
        make_call_ids_unique(&mut content, conversation.as_ref());
        let blocks = content.into_iter().map(|content| Block { origin: Origin::Model, content }).collect();
        let info =
            ReplyInfo { id, model, stop_reason: stop_reason.clone(), usage, prompt_tokens: surcharges.prompt_tokens };
        let message = Message { role: Role::Assistant, at: now(), blocks, reply: Some(info), patch: None };
        let mut steps: Vec<_> = message.tool_uses().cloned().map(CallInProgress::new).collect();
        let stop_reason = stop_reason.as_deref();
        let is_cut = dropped_call || message.hit_output_limit();

        run.truncations = if is_cut && steps.is_empty() { run.truncations + 1 } else { 0 };
        run.needs_reply = !steps.is_empty() || stop_reason == Some("pause_turn");
        run.compaction.note_reply();
        let truncations = run.truncations;
        if message.blocks.is_empty() || stop_reason == Some("refusal") {
            self.stream(index, Delta::Discard);
        }
        if stop_reason == Some("refusal") {
            let why = explanation.map(|text| format!(" ({})", format::excerpt(&text, 500))).unwrap_or_default();
            let error =
                format!("the model refused to go on{why}; /rewind to before the cause, or choose another /model");
            return self.end(index, Status::Failed, Some(Reason::Error(error)));
        }
        if !message.blocks.is_empty() {
            self.append(index, message);
        }
        if truncations > MOST_TRUNCATIONS {
            let reason = Reason::Error("its replies were cut off at the output limit again and again".into());
            return self.end(index, Status::Partial, Some(reason));
        }
        if is_cut {
            let advice =
                if dropped_call { Block::text(Origin::Notice, JoinedReply::CALL_AGAIN) } else { notice(GO_ON) };
            self.queue_mail(index, advice, true);
        }
        if !steps.is_empty() {
            for step in &steps {
                self.record_event(index, Event::Called(Call::new(request, &step.call)));
            }
            self.redirect_to_required_spawns(index, &mut steps);
            self.enter(index, Phase::Calling(steps));
        } else if !is_cut && !self.workers[index].run.needs_reply {
            self.workers[index].run.stop_hook.due = true;
            self.enforce_required_spawns(index);
            self.enter(index, Phase::Awaiting);
        }
    }

    /// Keeps the text of a reply that will not be finished: it was paid for, and the user has read it.
    pub fn keep_draft(&mut self, index: usize) {
        let run = &mut self.workers[index].run;
        let draft = std::mem::take(&mut run.draft);
        if !draft.trim().is_empty() {
            let blocks = vec![Block::text(Origin::Model, draft)];
            self.append(index, Message { role: Role::Assistant, at: now(), blocks, reply: None, patch: None });
        }
    }
}

/// Gives a new id to each call whose id is blank or already in the conversation, as some local servers' are.
///
/// Results, approvals and children all find their call by its id, and the API refuses a conversation that repeats one.
fn make_call_ids_unique(reply: &mut [Content], conversation: Option<&Conversation>) {
    let earlier = conversation.iter().flat_map(|conversation| &conversation.messages);
    let mut taken: HashSet<&str> =
        earlier.flat_map(|message| message.tool_uses()).map(|call| call.id.as_str()).collect();
    for content in reply {
        if let Content::ToolUse(call) = content {
            if call.id.trim().is_empty() || taken.contains(call.id.as_str()) {
                call.id = format!("toolu_{}", uuid::Uuid::new_v4().simple());
            }
            taken.insert(&call.id);
        }
    }
}
