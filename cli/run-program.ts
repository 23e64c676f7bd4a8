import { inspect } from 'node:util';
import { type Command, CommanderError } from 'commander';
import { CoveyError, getErrorMessage } from '../shared/errors.js';
import { escapeControls } from '../shared/printable.js';

const EXIT_FAILED = 1;
const EXIT_BAD_INPUT = 2;

/** Runs a program, and turns whatever it throws into one line and an exit status. */
export async function runProgram(program: Command, printError: (line: string) => void): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    // Commander has printed its own message. It also throws after --help, with status 0.
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : EXIT_BAD_INPUT;
      return;
    }
    printError(`covey: ${getErrorMessage(error)}`);
    if (process.env.COVEY_DEBUG) console.error(escapeControls(inspect(error)));
    process.exitCode = error instanceof CoveyError && error.code === 'input' ? EXIT_BAD_INPUT : EXIT_FAILED;
  }
}
