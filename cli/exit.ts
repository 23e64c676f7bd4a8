import { type Command, CommanderError } from 'commander';
import { CoveyError, messageOf } from '../shared/errors.js';

/** Runs a program, and turns whatever it throws into one line and an exit status. */
export async function runProgram(program: Command, complain: (line: string) => void): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else {
      complain(`covey: ${messageOf(error)}`);
      if (process.env.COVEY_DEBUG) console.error(error);
      process.exitCode = error instanceof CoveyError && error.code === 'input' ? 2 : 1;
    }
  }
}
