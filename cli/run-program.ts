import { type Command, CommanderError } from 'commander';
import { CoveyError, getErrorMessage } from '../shared/errors.js';

/** Runs a program, and turns whatever it throws into one line and an exit status. */
export async function runProgram(program: Command, printError: (line: string) => void): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else {
      printError(`covey: ${getErrorMessage(error)}`);
      if (process.env.COVEY_DEBUG) console.error(error);
      process.exitCode = error instanceof CoveyError && error.code === 'input' ? 2 : 1;
    }
  }
}
