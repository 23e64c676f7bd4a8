// Prints the commands, arguments and flags of the build in its argument, as JSON. It takes them from commander in
// place of `--help`, which leaves out hidden flags and does not say which are mandatory.
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { findCli } from '../release.mjs';

const describeArgument = (argument) => ({
  required: argument.required,
  variadic: argument.variadic,
  default: argument.defaultValue,
  choices: argument.argChoices,
});

const describeFlag = (option) => ({
  value: option.required ? 'required' : option.optional ? 'optional' : 'none',
  mandatory: option.mandatory,
  repeatable: option.variadic || option.description.includes('(repeatable)'),
  default: option.defaultValue,
  choices: option.argChoices,
});

function describeCommands(command, name) {
  const flags = command.options.flatMap((option) =>
    [option.short, option.long].filter(Boolean).map((spelling) => [spelling, describeFlag(option)]),
  );
  const subcommands = command.commands.flatMap((subcommand) =>
    [subcommand.name(), ...subcommand.aliases()].flatMap((alias) => describeCommands(subcommand, `${name} ${alias}`)),
  );
  return [
    [name, { arguments: command.registeredArguments.map(describeArgument), flags: Object.fromEntries(flags) }],
    ...subcommands,
  ];
}

const cli = findCli(process.argv[2]);
const { Command } = createRequire(cli)('commander');
Command.prototype.parseAsync = async function print() {
  console.log(JSON.stringify(Object.fromEntries(describeCommands(this, this.name())), null, 1));
};
await import(pathToFileURL(cli));
