//! SendMessage: who may write to whom, and how a message is kept until it is read.

use super::agent_tools::Done;
use crate::{
    runtime::{MAIN, agent::toolset::tool_name, context::report, supervisor::Supervisor, team::is_team_tool},
    session::{Budget, Event, Reason, Status},
    tools::Input,
};

/// Tools that change nothing and read nothing, so that having one lets an agent do nothing on another's behalf.
const HARMLESS_TOOLS: [&str; 2] = ["TodoWrite", "TaskStop"];

impl Supervisor {
    pub(super) fn send_message(&mut self, sender: usize, input: Input) -> Done {
        let target = self.addressee(input.required("to")?)?;
        let text = input.text("message")?;
        if target == sender || text.trim().is_empty() {
            return Err("A message needs some text, and another agent to go to.".into());
        }
        let is_resumed = self.post_message(sender, target, text)?;
        if is_resumed && !self.is_teammate(target) {
            return Ok(Some("Resumed in the background; its report will come as a message.".into()));
        }
        Ok(Some("Sent.".into()))
    }

    /// Puts a message in the addressee's inbox. Returns whether the addressee was idle or had ended, and was resumed.
    pub fn post_message(&mut self, sender: usize, target: usize, text: &str) -> Result<bool, String> {
        let agent = self.log.agent(target);
        let has_ended = target != MAIN && !agent.is_at_work();
        let is_stopped_by_user = match &self.workers[target].run.ending {
            Some((_, reason)) => *reason == Some(Reason::User),
            None => has_ended && agent.reason == Some(Reason::User),
        };
        if is_stopped_by_user {
            return Err("The user stopped that agent, and only they can resume it.".into());
        }
        let is_to_peer = agent.spawn.teammate && sender != MAIN;
        let status = self.workers[target].run.ending.as_ref().map_or(agent.status, |ending| ending.0);
        if is_to_peer && matches!(status, Status::Stopped | Status::Partial) {
            return Err(format!("{} was stopped, and only team-lead can bring it back.", agent.address()));
        }
        // An ancestor gets the sender's report anyway, and a descendant is one that the sender could start afresh.
        let is_own_line = self.is_within(target, sender) || !has_ended && self.is_within(sender, target);
        if !is_own_line && let Some(excess) = self.excess_over(target, sender) {
            return Err(format!(
                "You cannot message that agent, as {excess}, and so it could do for you what you may not. \
                 Put what you need in your report, or message main."
            ));
        }
        if has_ended {
            // A teammate answers with messages of its own, so the sender does not wait for its report.
            self.resume(target, if is_to_peer { None } else { Some(sender) })?;
            self.workers[target].run.is_among_peers = is_to_peer;
        }
        if sender == MAIN {
            self.workers[target].run.is_among_peers = false;
        }
        self.record_event(target, Event::Messaged { from: self.log.agent(sender).id.clone(), text: text.into() });
        self.queue_mail(target, report::message(self.log.agent(sender), text), true);
        if target == MAIN {
            self.workers[sender].run.calls_when_lead_was_told = Some(self.log.agent(sender).call_count);
        }
        Ok(has_ended)
    }

    /// Names one way in which `target` is freer than `sender`, if there is any.
    ///
    /// In a team, an agent file's `tools` list divides the labour and forbids nothing: a reviewer must be able to tell
    /// the author what to mend. Everything else that binds an agent counts there too.
    pub fn excess_over(&self, target: usize, sender: usize) -> Option<String> {
        if self.mode(target).is_looser_than(self.mode(sender)) {
            return Some(format!("you work in {} mode and it does not", self.mode(sender).name()));
        }
        let mut above = self.log.session().lineage(self.log.agent(sender));
        if above.any(|owner| owner.budget != Budget::default() && !self.is_within(target, owner.index)) {
            return Some("its work would not count against your budget".into());
        }
        // An agent that has not begun has no list of tools yet.
        let mut tools = self.log.agent(target).profile.tools.to_vec();
        if tools.is_empty() {
            tools = self.tools(target).into_iter().map(|tool| tool_name(&tool).to_owned()).collect();
        }
        let worker = &self.workers[sender];
        let is_within_team = self.is_teammate(sender) && (target == MAIN || self.is_teammate(target));
        for tool in tools.iter().filter(|tool| !HARMLESS_TOOLS.contains(&tool.as_str()) && !is_team_tool(tool)) {
            let is_withdrawn = worker.run.skills.iter().any(|skill| skill.denies(tool));
            let lacks_it = match &worker.definition {
                Some(own) if is_within_team => own.denies(tool),
                Some(own) if !own.offers(tool) => true,
                _ => !self.may_have(sender, tool),
            };
            if is_withdrawn || lacks_it {
                return Some(format!("it has {tool} and you do not"));
            }
        }
        let own = worker.definition.as_ref()?;
        let other = self.workers[target].definition.as_ref();
        if own.read_only && !other.is_some_and(|other| other.read_only) {
            return Some("you are read-only and it is not".into());
        }
        let rules = own.scoped_rules();
        if !is_within_team && !rules.is_empty() && other.is_none_or(|other| other.scoped_rules() != rules) {
            return Some("your file narrows your tools and not its tools".into());
        }
        if own.hooks.guards_tools() && other.is_none_or(|other| other.name != own.name) {
            return Some("hooks in your file guard your calls and not its calls".into());
        }
        None
    }
}
