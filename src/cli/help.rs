//! The examples under each command's `--help`.

use clap::Command;

const EXAMPLES: &str = include_str!("examples.txt");
const FIRST_STEPS: &str = "\
Examples:
  countersign demo
  countersign init --from .mcp.json
  countersign help serve";

pub fn with_examples(program: Command) -> Command {
    program.after_help(FIRST_STEPS).mut_subcommands(|command| {
        let own = EXAMPLES.lines().filter(|it| it.split(' ').nth(1) == Some(command.get_name()));
        let examples = own.collect::<Vec<_>>().join("\n  ");
        command.after_help(format!("Examples:\n  {examples}"))
    })
}
