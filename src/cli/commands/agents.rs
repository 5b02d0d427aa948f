//! `brood agents`: every definition, and the problems in the files.

use std::{process::ExitCode, time::SystemTime};

use serde_json::json;

use crate::{
    cli::Start,
    config::Environment,
    protocol::{AgentListing, Problem, Severity},
    session::{Millis, format, millis},
};

/// With `check`, prints the problems alone and fails if one is an error.
pub fn run(start: &Start, json: bool, check: bool) -> anyhow::Result<ExitCode> {
    let loaded = start.load_config();
    let (environment, config) = (&start.environment, &loaded.config);
    let mut catalog = config.catalog(environment);
    catalog.problems.extend(loaded.policy().1);
    catalog.problems.extend(start.problems.clone());
    let text = if json {
        let report = json!({"agents": catalog.agents, "problems": catalog.problems, "untrusted": config.untrusted});
        format!("{report:#}")
    } else {
        let now = millis(SystemTime::now());
        let agents = catalog.agents.iter().filter(|_| !check).map(|agent| describe(agent, environment, now));
        let problems = catalog.problems.iter().map(|problem| describe_problem(problem, environment));
        let problems = Some(problems.collect::<Vec<_>>().join("\n")).filter(|lines| !lines.is_empty());
        let untrusted = (!config.untrusted.is_empty())
            .then(|| format!("Left out until this project is trusted:\n  {}", config.untrusted.join("\n  ")));
        let sections: Vec<_> =
            agents.chain(untrusted).chain(problems).chain([summary(&catalog.agents, &catalog.problems)]).collect();
        format::printable(&sections.join("\n\n")).into_owned()
    };
    crate::cli::say(&text)?;
    Ok(if check && errors(&catalog.problems) > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn describe(agent: &AgentListing, environment: &Environment, now: Millis) -> String {
    let source = agent.path.as_ref().map(|path| format!(", {}", short(path, environment))).unwrap_or_default();
    let mut lines = vec![format!("{}  ({}{source})", agent.name, agent.scope.name())];
    if let Some(winner) = &agent.shadowed_by {
        lines.push(format!("shadowed by {}", short(winner, environment)));
        return lines.join("\n  ");
    }
    let runs = agent.last_used.map_or("never run".into(), |last| {
        format!(
            "{}, last {} ago",
            format::count(agent.runs as usize, "run"),
            format::duration(now.saturating_sub(last))
        )
    });
    let model = format::excerpt(agent.model.as_deref().unwrap_or("not set"), 60);
    let tools = if agent.effective_tools.is_empty() { "none".into() } else { agent.effective_tools.join(", ") };
    lines.push(format::excerpt(&agent.description, 110));
    lines.push(format!("model: {model}; description: ~{} tokens; {runs}", format::tokens(agent.description_tokens)));
    lines.push(format!("tools: {tools}"));
    lines.extend((!agent.unknown_keys.is_empty()).then(|| format!("unused keys: {}", agent.unknown_keys.join(", "))));
    lines.join("\n  ")
}

/// In the form that editors and CI systems link to the line.
fn describe_problem(problem: &Problem, environment: &Environment) -> String {
    let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
    let severity = if problem.severity == Severity::Error { "error" } else { "warning" };
    format!("{}{line}: {severity}: {}", short(&problem.path, environment), problem.message)
}

fn summary(agents: &[AgentListing], problems: &[Problem]) -> String {
    let winners = || agents.iter().filter(|agent| agent.shadowed_by.is_none());
    format!(
        "{} (~{} tokens of descriptions), {}, {}",
        format::count(winners().count(), "agent"),
        format::tokens(winners().map(|agent| agent.description_tokens).sum()),
        format::count(errors(problems), "error"),
        format::count(problems.len() - errors(problems), "warning"),
    )
}

fn errors(problems: &[Problem]) -> usize {
    problems.iter().filter(|problem| problem.severity == Severity::Error).count()
}

fn short<'a>(path: &'a str, environment: &Environment) -> &'a str {
    format::path(path, &environment.cwd.to_string_lossy())
}
