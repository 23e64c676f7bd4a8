#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { DEFAULT_ADDRESS } from '../shared/address.js';
import { codeOf, packagePath } from '../shared/node/files.js';
import { runProgram } from './exit.js';
import { backendFlag, jsonFlag, nonNegative, pluginFlag, positiveInteger, setFlag } from './flags.js';
import { Output } from './output.js';

let output = new Output();

/** A command's code is loaded when it runs, so that `--help` is quick and `doctor` starts whatever else is broken. */
const lazily =
  <Args extends unknown[]>(load: () => Promise<{ run(output: Output, ...args: Args): Promise<void> }>) =>
  async (...args: Args) => {
    output = new Output((args.at(-1) as Command).opts().json);
    await (await load()).run(output, ...args);
  };

const program = new Command('covey')
  .description('Federated learning: train models on data that stays where it is.')
  .version(JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version)
  .exitOverride();

program
  .command('simulate')
  .description('run a job on this machine, with a real server and simulated clients')
  .argument('[job]', 'a job file; without one, a spam filter is trained on the embedded e-mails')
  .option('--out <dir>', 'the run folder; the same command with the same folder resumes (default: under ./runs)')
  .addOption(backendFlag())
  .option('--workers <n>', 'processes that host the clients (default: one for each core)', positiveInteger)
  .addOption(setFlag())
  .option('--leakage', "after a fedpdm run, measure what the largest client's upload gives away")
  .option('--baseline <method>', 'also run this method on the same job, and show both')
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/simulate.js')));

program
  .command('server')
  .description('coordinate a job among clients that join')
  .argument('<job>', 'a job file')
  .requiredOption('--out <dir>', 'the run folder; the same command with the same folder resumes')
  .option('--listen <host:port>', 'a loopback address', DEFAULT_ADDRESS)
  .addOption(backendFlag())
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/server.js')));

program
  .command('client')
  .description("take part in a server's run with your own data")
  .argument('<invite>', "the server's loopback address, as HOST:PORT")
  .requiredOption('--data <path>', 'a CSV or JSONL file, or a folder of those or of IDX files')
  .option('--name <name>', 'how the server knows this client (default: made from its key)')
  .option('--group <name>', "which of the job's groups this client belongs to")
  .option('--state <dir>', 'where its key, private state and models are kept (default: under ~/.local/state/covey)')
  .addOption(backendFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/client.js')));

program
  .command('predict')
  .description('label new rows or images with a trained model, or answer prompts with a language model')
  .argument('<model>', "a model.safetensors that Covey wrote, or a language model's folder or Hugging Face name")
  .option('--data <path>', 'a CSV, IDX image or JSONL file; it needs no labels or answers')
  .option('--prompt <text>', 'one prompt, in place of --data')
  .option('--max-tokens <n>', 'the longest answer', positiveInteger, 64)
  .option('--temperature <t>', 'above 0, answers are drawn at random', nonNegative, 0)
  .option('--seed <n>', 'for those draws', positiveInteger, 1)
  .addOption(backendFlag())
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/predict.js')));

program
  .command('status')
  .description('say how a run stands')
  .argument('<dir>', 'a run folder')
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/status.js')));

program
  .command('methods')
  .description('list the methods')
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/methods.js')));

program
  .command('doctor')
  .description('check that this machine can run Covey')
  .addOption(jsonFlag())
  .action(lazily(() => import('./commands/doctor.js')));

// Every write is atomic, so an interrupt needs no tidying. Dying by the signal also skips the exit handlers of native code.
for (const signal of ['SIGINT', 'SIGTERM'] as const) {
  process.once(signal, () => {
    output.status('');
    output.note('Interrupted. Repeat the command to go on from the last finished round.');
    process.kill(process.pid, signal);
  });
}

// A run goes on when the reader of its output, such as `head`, has left.
process.stdout.on('error', (error) => {
  if (codeOf(error) !== 'EPIPE') throw error;
});

await runProgram(program, (line) => {
  output.status('');
  output.note(line);
});
