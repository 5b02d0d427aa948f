//! Who is a teammate, what it is called, and when its lead hears of it.

use crate::{
    runtime::{
        MAIN,
        agent::spawn::{FORK, SpawnRequest},
        context::report::notice,
        hooks::TeammateTurn,
        supervisor::Supervisor,
    },
    session::{Agent, Block, Event, LEAD_NAME, Reason, Status, TodoStatus, Tool, format},
};

const LONGEST_NAME: usize = 64;
/// How many teammates or tasks one notice lists.
const MOST_LISTED: usize = 50;

/// Whether a teammate has this tool even if its agent file's `tools` leaves it out.
pub fn is_team_tool(tool: &str) -> bool {
    Tool::named(tool).is_some_and(|tool| tool == Tool::SendMessage || tool.is_for_tasks())
}

impl Supervisor {
    /// Whether teams are on. A session that has begun one keeps it when it is resumed without the variable.
    pub fn has_team(&self) -> bool {
        let session = self.log.session();
        self.config.environment().wants_teams() || session.teammates().len() > 0 || !session.tasks.all().is_empty()
    }

    pub fn is_teammate(&self, index: usize) -> bool {
        self.log.agent(index).spawn.teammate
    }

    /// Whether a new agent is to be a teammate. Only the lead starts teammates, and a fork is the lead's own double.
    pub fn starts_teammate(&self, request: &SpawnRequest) -> bool {
        let is_fork = request.agent_type.eq_ignore_ascii_case(FORK);
        self.has_team() && request.parent == MAIN && request.name.is_some() && !is_fork
    }

    /// The name that a new agent gets. In a team, tasks are owned by name, so one that is taken gets a number.
    pub fn name_for(&self, request: &SpawnRequest) -> Result<Option<String>, String> {
        let Some(name) = request.name.as_deref() else { return Ok(None) };
        if name == "main" || self.has_team() && ["main", LEAD_NAME].iter().any(|own| own.eq_ignore_ascii_case(name)) {
            return Err(format!("The name `{name}` is taken; choose another."));
        }
        if !self.has_team() {
            return Ok(Some(name.into()));
        }
        if self.starts_teammate(request) {
            check_name(name)?;
        }
        let agents = &self.log.session().agents;
        let mut free = name.to_owned();
        let mut number = 1;
        while agents.iter().any(|agent| agent.address().eq_ignore_ascii_case(&free)) {
            number += 1;
            free = format!("{name}-{number}");
        }
        Ok(Some(free))
    }

    /// Tells a member of a team who it is, who else there is, and which tasks are its own.
    pub fn team_notice(&self, index: usize) -> Option<Block> {
        let session = self.log.session();
        let agent = self.log.agent(index);
        if !agent.spawn.teammate && (index != MAIN || session.teammates().len() == 0) {
            return None;
        }
        let mut text = format!("Your name in the team is {}.", agent.address());
        let others = session.teammates().filter(|other| other.index != index).take(MOST_LISTED);
        let others: Vec<_> = others.map(|other| format!("{} ({})", other.address(), other.spawn.description)).collect();
        if !others.is_empty() {
            text += &format!(" Teammates: {}.", others.join(", "));
        }
        let own = session.tasks.open().filter(|task| task.is_owned_by(agent.address())).take(MOST_LISTED);
        let own: Vec<_> = own.map(|task| format!("#{}", task.id)).collect();
        if !own.is_empty() {
            text += &format!(" Your tasks: {}.", own.join(", "));
        }
        Some(notice(&text))
    }

    /// What the hooks at the end of a teammate's turn are told.
    pub fn teammate_turn(&self, index: usize) -> Option<TeammateTurn> {
        if !self.is_teammate(index) {
            return None;
        }
        let name = self.log.agent(index).address();
        let own = self.log.session().tasks.open().filter(|task| task.is_owned_by(name));
        let running = own.filter(|task| task.status == TodoStatus::InProgress).cloned().collect();
        Some(TeammateTurn { name: name.into(), running })
    }

    /// Records that a teammate has ended its turn with these words.
    ///
    /// `is_unheard` says that they do not wake the lead now, and yet must be read before the team comes to rest.
    pub fn go_idle(&mut self, index: usize, said: &str, is_unheard: bool) {
        self.team.has_moved = true;
        self.team.has_unheard_report |= is_unheard;
        self.record_event(index, Event::Reported { text: said.into() });
        self.record_event(index, Event::idle());
    }

    /// Frees the tasks of a subagent that is about to end with this status. The lead keeps its own from turn to turn.
    pub fn leave_team(&mut self, index: usize, status: Status) {
        if index != MAIN {
            self.team.has_moved |= self.is_teammate(index) && status != Status::Stopped;
            self.free_tasks_of(index);
        }
    }

    /// Stops the idle teammates among these agents, and returns them. They have no run to end and no report to give.
    pub fn stop_idle_teammates(&mut self, agents: &[usize], reason: &Reason) -> Vec<usize> {
        let idle: Vec<_> = agents.iter().copied().filter(|&index| self.log.agent(index).is_idle()).collect();
        for &index in &idle {
            self.stop_teammate_between_runs(index, reason);
            if *reason == Reason::User {
                let text = format!("The user stopped your teammate {}.", self.log.agent(index).address());
                self.queue_mail(MAIN, notice(&text), false);
            }
        }
        idle
    }

    /// Stops a teammate that is idle or was interrupted, either of which still holds its tasks.
    pub fn stop_teammate_between_runs(&mut self, index: usize, reason: &Reason) {
        self.free_tasks_of(index);
        self.record_event(index, Event::status(Status::Stopped, Some(reason.clone())));
    }

    /// Keeps the lead from waking for anything that the team has done so far, as it must after the user's stop.
    pub fn forget_team_news(&mut self) {
        self.team.has_moved = false;
        self.team.has_unheard_report = false;
    }

    /// Notes that the lead is about to read every report so far.
    pub fn lead_takes_turn(&mut self) {
        self.team.has_unheard_report = false;
        self.tell_lead_if_team_is_still();
    }

    /// Wakes the lead once no teammate is at work, if tasks are still open or it has reports to read.
    pub fn tell_lead_if_team_is_still(&mut self) {
        let session = self.log.session();
        if !self.team.has_moved || session.teammates().any(Agent::is_at_work) {
            return;
        }
        let open: Vec<_> = session.tasks.open().take(MOST_LISTED).map(|task| format!("#{}", task.id)).collect();
        let text = if !open.is_empty() {
            let count = format::count(session.tasks.open().count(), "task");
            Some(format!("No teammate is working, with {count} still open: {}.", open.join(", ")))
        } else if self.team.has_unheard_report {
            Some("No teammate is working. Their latest reports are above.".to_owned())
        } else {
            None
        };
        self.forget_team_news();
        if let Some(text) = text {
            self.queue_mail(MAIN, notice(&text), true);
        }
    }
}

/// Refuses a teammate's name that Claude Code would refuse.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
    if is_plain && name.len() <= LONGEST_NAME && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(format!(
        "`{}` cannot be a teammate's name. Use up to {LONGEST_NAME} letters, digits, - and _, with a letter or digit first.",
        format::excerpt(name, LONGEST_NAME)
    ))
}
