//! What Enter does with the draft: a prompt, a shell command or a slash command.

use super::{
    App, AppRequest,
    dialogs::{Confirmation, FieldPurpose},
};
use crate::{
    protocol::{Action, Capability, Command, EditTarget, TerminalRequest},
    session::{AgentId, EFFORTS, Level, Mode},
    tui::{
        FirstScreen, available,
        completion::Subject,
        keys::KeyAction,
        slash::{self, Slash, SlashAction},
        views,
    },
};

const INIT_PROMPT: &str = include_str!("../../../assets/prompts/init.md");

impl App {
    /// A prompt that cannot be sent stays in the draft. A refused command goes to the history, so that it does not
    /// become the start of the next prompt.
    pub(super) fn submit(&mut self) {
        if self.prompt.editor.before_cursor().ends_with('\\') && !self.prompt.is_searching() {
            return self.edit(|editor| editor.replace(1, "\n"));
        }
        if !self.settle_popup() {
            return self.complete_afresh();
        }
        let text = self.prompt.editor.text();
        let command = self.own_command(&text);
        if let Some((command, "")) = command.filter(|(command, _)| command.argument.starts_with('<'))
            && available::allow_command(command.action, &self.front.replica.capabilities)
        {
            self.prompt.set(&format!("/{} ", command.name));
            return self.complete_afresh();
        }
        if text.trim().is_empty() {
            return;
        }
        let is_new = self.prompt.retire();
        match self.run(text.trim_end()) {
            Ok(()) if is_new => self.request(TerminalRequest::RememberPrompt(text)),
            Ok(()) => {}
            Err(why) if slash::split(&text).is_some() || text.trim() == "!" => {
                let earlier = self.shared.keys.label(KeyAction::Earlier);
                self.say(Level::Warning, format!("{why} ({earlier} brings it back)"));
            }
            Err(why) => {
                self.prompt.set(&text);
                self.say(Level::Warning, why);
            }
        }
    }

    /// Lets Enter take a completion where that is what the user means, and returns whether to go on and send.
    fn settle_popup(&mut self) -> bool {
        let Some(popup) = &self.prompt.popup else { return !self.prompt.is_searching() };
        let subject = popup.subject;
        let picked = popup.picked;
        let command = self.own_command(self.prompt.editor.first_line());
        let needs_argument =
            popup.typed.trim().is_empty() && command.is_some_and(|(command, _)| command.argument.starts_with('<'));
        // A command runs only as it was typed, or as it was picked with the arrows.
        if picked || subject == Subject::History || subject == Subject::Argument && needs_argument {
            self.prompt.complete();
        }
        match subject {
            Subject::History => false,
            Subject::Mention => !picked,
            Subject::Command | Subject::Argument => true,
        }
    }

    pub(super) fn run(&mut self, text: &str) -> Result<(), String> {
        let parts = slash::split(text);
        let command = self.own_command(text);
        let is_starting = !self.has_session() && self.shared.options.start == FirstScreen::Session;
        match (command, parts) {
            _ if is_starting && command.is_none_or(|(command, _)| command.action != SlashAction::Exit) => {
                self.kept.push(text.into())
            }
            (Some((command, argument)), _) => self.run_command(command, argument)?,
            (None, Some((name, _))) if !self.may_be_custom(name) => return Err(self.unknown_command(name)),
            _ => {
                let is_for_main = text.starts_with('!') || self.front.shown().id.is_main();
                let needed = if is_for_main { Capability::Drive } else { Capability::Steer };
                if let Some(why) = self.front.replica.capabilities.why_not(needed) {
                    return Err(why.into());
                }
                // A shell command and its output belong to the main conversation, so that is brought into view.
                if text.starts_with('!') {
                    self.open_agent(&AgentId::main());
                }
                let agent = self.front.shown().id.clone();
                if let Some(transcript) = self.front.conversation.transcript(&agent) {
                    transcript.follow();
                }
                self.front.questions.put_off(false);
                match text.strip_prefix('!').map(str::trim) {
                    Some("") => return Err("Write a shell command after the !".into()),
                    Some(command) => self.send_action(Action::Shell(command.into())),
                    None => self.send_action(Action::Say { agent, text: text.into() }),
                }
            }
        }
        Ok(())
    }

    /// The command of brood's own that a text names, with its argument.
    fn own_command<'a>(&self, text: &'a str) -> Option<(&'static Slash, &'a str)> {
        let (name, argument) = slash::split(text)?;
        Some((slash::find(name, &self.front.replica.catalog)?, argument))
    }

    /// Says that there is no such command, and names one only if the user may well have meant it.
    fn unknown_command(&self, name: &str) -> String {
        let typed = name.to_lowercase();
        let custom = self.front.replica.catalog.commands.iter().map(|command| command.name.as_str());
        let distance = |known: &str| strsim::damerau_levenshtein(known, &typed);
        let is_near = |known: &&str| {
            !typed.is_empty() && known.starts_with(&typed) || distance(known) <= (typed.len() / 3).min(2)
        };
        let own = slash::in_force(&self.front.replica.catalog).map(|slash| slash.name);
        match own.chain(custom).filter(is_near).min_by_key(|known| distance(known)) {
            Some(nearest) => format!("There is no command /{name}; did you mean /{nearest}?"),
            None => format!("There is no command /{name}; /help lists them"),
        }
    }

    /// Until the catalog has come, which always lists the built-in agents, any name may be a skill's.
    fn may_be_custom(&self, name: &str) -> bool {
        let catalog = &self.front.replica.catalog;
        let drives = self.front.replica.can(Capability::Drive);
        drives && catalog.agents.is_empty() || catalog.commands.iter().any(|command| command.name == name)
    }

    fn run_command(&mut self, command: &Slash, argument: &str) -> Result<(), String> {
        let session = self.front.id().clone();
        let shown = self.front.shown().id.clone();
        let given = if argument.is_empty() { None } else { Some(argument.to_owned()) };
        if command.argument.is_empty() && given.is_some() {
            return Err(format!("/{} takes nothing after it", command.name));
        }
        if command.action == SlashAction::Key(KeyAction::Resume) && given.is_none() && shown.is_main() {
            self.show_view(views::sessions());
            return Ok(());
        }
        let needs_session =
            matches!(command.action, SlashAction::Close | SlashAction::Export | SlashAction::Pin | SlashAction::Rename);
        if needs_session && !self.has_session() {
            self.explain_missing(Capability::Drive);
            return Ok(());
        }
        if let Some(needed) = available::needed_by_command(command.action)
            && !self.front.replica.can(needed)
        {
            self.explain_missing(needed);
            return Ok(());
        }
        match command.action {
            SlashAction::Key(action) if command.argument == slash::AGENT => {
                let agent = self.named(argument, shown)?;
                let obstacle =
                    self.front.replica.session.agent(&agent).and_then(|agent| self.obstacle_for(action, agent));
                if let Some(why) = obstacle {
                    return Err(why.into());
                }
                self.act_on(action, &agent);
            }
            SlashAction::Key(action) => {
                if let Some(why) = self.obstacle(action) {
                    return Err(why.into());
                }
                match action {
                    KeyAction::StopAll => self.stop_all(),
                    KeyAction::Demo => self.send(Command::Demo),
                    _ => self.perform(action),
                }
            }
            SlashAction::AddFolder => self.send_action(Action::AddFolder(argument.into())),
            SlashAction::Effort => self.set_effort(argument)?,
            SlashAction::Init => self.tell_main(format!("{INIT_PROMPT}\n{argument}").trim_end()),
            SlashAction::Memory => self.edit_instructions(argument)?,
            SlashAction::Permissions => self.show_view(views::permissions()),
            SlashAction::Plan => {
                self.send_action(Action::SetMode(Mode::Plan));
                if let Some(task) = &given {
                    self.tell_main(task);
                }
            }
            SlashAction::Budget if given.is_none() => self.act_on(KeyAction::Budget, &shown),
            SlashAction::Budget => self.accept(FieldPurpose::Budget(shown), argument)?,
            SlashAction::TurnLimit if given.is_none() => self.act_on(KeyAction::TurnLimit, &shown),
            SlashAction::TurnLimit => self.accept(FieldPurpose::TurnLimit(shown), argument)?,
            SlashAction::Pause => self.send_action(Action::Pause(self.named(argument, AgentId::main())?)),
            SlashAction::Unpause => self.send_action(Action::Unpause(self.named(argument, AgentId::main())?)),
            SlashAction::Clear if shown.is_main() => self.send_action(Action::Clear),
            SlashAction::Clear => {
                self.confirm_action("Clear the main conversation? This agent's stays as it is.", Action::Clear)
            }
            SlashAction::Close => self.ask_to_close_session(),
            SlashAction::Detach => self.requests.push(AppRequest::Quit),
            SlashAction::New => self.send(Command::New { folder: given, prompt: None }),
            SlashAction::Compact => self.send_action(Action::Compact { agent: shown, focus: given }),
            SlashAction::Definitions => self.show_view(views::definitions()),
            SlashAction::Exit => self.quit(),
            SlashAction::Export => self.send(Command::Export { session, path: given }),
            SlashAction::Filter => self.accept(FieldPurpose::Filter, argument)?,
            SlashAction::Interrupt => self.send_action(Action::Interrupt),
            SlashAction::Mode => match argument.parse()? {
                mode @ Mode::BypassPermissions => {
                    self.confirm_action(
                        "Let every agent edit files and run commands without asking?",
                        Action::SetMode(mode),
                    );
                }
                mode => self.send_action(Action::SetMode(mode)),
            },
            SlashAction::Model => self.set_model(argument)?,
            SlashAction::Mouse => {
                self.has_mouse = !self.has_mouse;
                self.requests.push(AppRequest::Mouse(self.has_mouse));
                let does =
                    if self.has_mouse { "selects and scrolls here" } else { "is the terminal's; /mouse takes it back" };
                self.say(Level::Info, format!("The mouse {does}"));
            }
            SlashAction::Pin => self.send(Command::Pin { session, pinned: !argument.eq_ignore_ascii_case("off") }),
            SlashAction::Rename => self.send(Command::Rename { session, title: argument.into() }),
            SlashAction::Rewind => self.show_view(views::rewind()),
            SlashAction::Sandbox => self.send_action(Action::SetSandbox(slash::on_or_off(argument)?)),
            SlashAction::Servers => self.show_view(views::servers()),
            SlashAction::StatusLine => {
                let task =
                    given.unwrap_or_else(|| "Set up a status line that shows what my shell prompt shows.".into());
                self.send_action(Action::RunAgent { agent_type: "statusline-setup".into(), task });
            }
            SlashAction::Subtask => self.send_action(Action::Fork(argument.into())),
            SlashAction::Terminate => {
                self.confirm_action(
                    "End this whole Claude Code session now, by signal, with all its agents?",
                    Action::Terminate,
                );
            }
            SlashAction::Theme if given.is_none() => self.show_view(views::themes()),
            SlashAction::Theme if self.use_theme(argument) => {
                self.request(TerminalRequest::RememberTheme(self.shared.theme.name.clone()))
            }
            SlashAction::Theme => {}
            SlashAction::Usage => self.show_view(views::usage()),
        }
        Ok(())
    }

    fn set_model(&mut self, name: &str) -> Result<(), String> {
        if name.contains(char::is_whitespace) {
            return Err("A model's name is one word, such as sonnet, opus or haiku".into());
        }
        let models = &self.shared.options.preferences.models;
        let id = models.resolve(name);
        let (level, caveat) = match models.info(&id) {
            Some(_) => (Level::Info, ""),
            None => (Level::Warning, ", which is not in the model table: its window is a guess and it has no price"),
        };
        self.say(level, format!("The main conversation now uses {id}{caveat}"));
        self.send_action(Action::SetModel(name.into()));
        Ok(())
    }

    fn set_effort(&mut self, level: &str) -> Result<(), String> {
        let level = level.to_lowercase();
        if level == slash::USUAL_EFFORT {
            self.send_action(Action::SetEffort(None));
            return Ok(());
        }
        if !EFFORTS.contains(&level.as_str()) {
            return Err(format!(
                "`{level}` is not a level of effort; use {} or {}",
                EFFORTS.join(", "),
                slash::USUAL_EFFORT
            ));
        }
        let model = &self.front.replica.session.main().profile.model;
        if self.shared.options.preferences.models.info(model).is_some_and(|info| info.adaptive != Some(true)) {
            self.say(Level::Warning, format!("{model} takes no effort level; this holds for the models that do"));
        }
        self.send_action(Action::SetEffort(Some(level)));
        Ok(())
    }

    /// Opens one of the listed instruction files in the user's editor.
    fn edit_instructions(&mut self, name: &str) -> Result<(), String> {
        let ctx = self.view_context();
        let mut paths = ctx.catalog.instructions.iter().map(|file| &file.path);
        let path =
            paths.find(|path| *path == name || views::short_path(path, &ctx).eq_ignore_ascii_case(name)).cloned();
        let path = path.ok_or_else(|| format!("`{name}` is not a file of instructions; /memory alone lists them"))?;
        self.request(TerminalRequest::Edit(EditTarget::File(path)));
        self.editor_note = Some("New subagents read the file as it is now, and this conversation does after /clear");
        Ok(())
    }

    /// Gives the main conversation a prompt, and brings it into view.
    fn tell_main(&mut self, text: &str) {
        self.open_agent(&AgentId::main());
        self.send_action(Action::Say { agent: AgentId::main(), text: text.into() });
    }

    fn named(&self, query: &str, otherwise: AgentId) -> Result<AgentId, String> {
        if query.is_empty() {
            Ok(otherwise)
        } else {
            self.front.replica.session.find(query).map(|agent| agent.id.clone())
        }
    }

    pub(super) fn confirm_action(&mut self, question: &str, action: Action) {
        self.confirmation = Some(Confirmation::of(question.into(), vec![self.view_context().send(action)]));
    }
}
