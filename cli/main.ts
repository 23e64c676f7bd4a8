#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { Command, Option } from 'commander';
import { DEFAULT_ADDRESS } from '../shared/address.js';
import { getErrorCode, packagePath } from '../shared/node/files.js';
import { reduceGcFrequency } from '../shared/node/heap.js';
import { addExperimentFlags } from './experiment-flags.js';
import {
  backendFlag,
  jsonFlag,
  llmFlag,
  memoryFlag,
  parseDurationSeconds,
  parseNonNegative,
  parsePositiveInteger,
  parseProbability,
  pluginFlag,
  repeatableFlag,
  serverFlag,
  setFlag,
  spoolFlag,
  threadsFlag,
} from './flags.js';
import { interrupt } from './interrupt.js';
import { Output } from './output.js';
import { runProgram } from './run-program.js';
import { addTrackerFlags } from './tracker-flags.js';

reduceGcFrequency();

let output = new Output();

/** A command's code is loaded when it runs, so that `--help` is quick and `doctor` starts whatever else is broken. */
const lazyAction =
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
  .command('init')
  .description('look at your data, and write a job that suits it')
  .argument('<data>', "a file, a folder, or a plugin's data source")
  .option('--label <column>', 'the column to predict (default: the one named "label", or else the last)')
  .option('--out <file>', 'where the job goes', 'job.yaml')
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/init.js')));

addTrackerFlags(program.command('simulate'))
  .description('run a job on this machine, with a real server and simulated clients')
  .argument('[job]', 'a job file; without one, a spam filter is trained on the embedded e-mails')
  .option('--out <dir>', 'the run folder; the same command with the same folder resumes (default: under ./runs)')
  .addOption(backendFlag())
  .addOption(threadsFlag())
  .addOption(memoryFlag())
  .option(
    '--workers <n>',
    'processes that host the clients (default: one for each core, as far as memory goes)',
    parsePositiveInteger,
  )
  .addOption(new Option('--launcher <name>', 'where the workers run').choices(['local', 'slurm']).default('local'))
  .addOption(repeatableFlag('--sbatch <flag>', 'for slurm, a flag for sbatch, as in --sbatch=--partition=short'))
  .option('--listen <host:port>', 'for slurm, where the workers reach this machine (default: its name, and any port)')
  .addOption(setFlag())
  .addOption(spoolFlag())
  .option('--leakage', "after a fedpdm run, measure what the largest client's upload gives away")
  .option('--baseline <method>', 'also run this method on the same job, and show both')
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/simulate.js')));

addExperimentFlags(program.command('experiment'))
  .description('simulate a job under several settings and seeds, and compare the results')
  .argument('<file>', 'a job, with the arms or the grid to compare')
  .action(lazyAction(() => import('./commands/experiment.js')));

/** Adds the flags of a command that accepts connections from sites. */
const addListenFlags = (command: Command) =>
  addAccessFlags(command.option('--listen <host:port>', 'for sites on other machines, 0.0.0.0:PORT', DEFAULT_ADDRESS));

const addAccessFlags = (command: Command) =>
  command
    .option('--tls-cert <file>', 'your own certificate chain, in PEM (default: one that the server makes)')
    .option('--tls-key <file>', 'its key')
    .option('--plaintext', 'no TLS, for a server behind a proxy that provides it')
    .option('--invite-only', 'on loopback too, take invited sites only')
    .addOption(repeatableFlag('--allow-origin <origin>', 'let pages from there use the SDK with this server'));

addTrackerFlags(addListenFlags(program.command('server')))
  .description('coordinate a job among sites that join, or with no job, whichever jobs are submitted')
  .argument('[job]', 'a job file')
  .requiredOption('--out <dir>', "the server's folder; the same command with the same folder resumes")
  .option('--log <file>', 'append every event to this file, as JSON Lines')
  .option(
    '--database <url>',
    'keep all records in PostgreSQL; servers that name the same database stand in for each other',
  )
  .option('--blobs <url>', 'with --database, keep weights in s3://BUCKET/PREFIX')
  .option(
    '--keep-blobs <time>',
    'how long a blob outlasts its use, for backups of a running server',
    parseDurationSeconds,
  )
  .option(
    '--lease <time>',
    'how long the active server may be silent before a standby takes over (default: 8s)',
    parseDurationSeconds,
  )
  .addOption(spoolFlag())
  .addOption(backendFlag())
  .addOption(threadsFlag())
  .addOption(memoryFlag())
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/server.js')));

addListenFlags(program.command('relay'))
  .description('stand between a server and some of its sites, fetching once for them and adding up their replies')
  .argument('<invite>', 'an invitation for a relay, a file that holds one, or a loopback HOST:PORT')
  .requiredOption('--out <dir>', "the relay's folder, for its key and its own sites' records")
  .option(
    '--hold <time>',
    'the longest that a reply waits for others to be added to it (default: 5s)',
    parseDurationSeconds,
  )
  .addOption(spoolFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/relay.js')));

program
  .command('invite')
  .description('print an invitation for a site to join with')
  .addOption(serverFlag())
  .option('--name <name>', 'the name of the one site that it is for')
  .option('--group <name>', "which of a job's groups its sites belong to")
  .option('--uses <n>', 'how many sites may enrol with it', parsePositiveInteger, 1)
  .addOption(
    new Option('--expires <time>', 'how long it can be used for, such as 30m, 12h or 7d')
      .argParser(parseDurationSeconds)
      .default(86_400, '24h'),
  )
  .option(
    '--address <host:port>',
    "where sites reach the server, with any standbys after commas (default: the server's guess)",
  )
  .option('--relay', 'make it one for a relay, which speaks for sites of its own')
  .option('--browser', 'make it a link to the join page')
  .option('--no-pin', "have sites trust the certificate by their system's authorities, not by its fingerprint")
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/invite.js')));

program
  .command('client')
  .description("take part in a server's jobs with your own data")
  .argument('<invite>', 'an invitation, a file that holds one, or a loopback HOST:PORT')
  .requiredOption('--data <path>', 'a table, arrays, images or text: a file or a folder')
  .option('--name <name>', 'how the server knows this client (default: made from its key)')
  .option('--group <name>', "which of the job's groups this client belongs to")
  .option('--state <dir>', 'where its key, private state and models are kept (default: under ~/.local/state/covey)')
  .option('--policy <file>', 'which jobs this site takes part in')
  .option('--once', 'leave after one job, even if the server has more')
  .addOption(llmFlag())
  .addOption(backendFlag())
  .addOption(threadsFlag())
  .addOption(memoryFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/client.js')));

program
  .command('explain')
  .description('say what a job would have a client send, how large it is, and what protects it')
  .argument('<job>', 'a job file')
  .option(
    '--data <path>',
    "a site's data, which sets the model's size in a deployment (default: a simulation, on the job's data)",
  )
  .option('--policy <file>', 'also say whether this policy allows the job')
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/explain.js')));

program
  .command('submit')
  .description('queue a job on a server that was started with none')
  .argument('<job>', 'a job file')
  .addOption(serverFlag())
  .option('--name <name>', 'the same name resumes (default: made from the file and its content)')
  .option('--wait', 'follow the job, and fail if it does')
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/submit.js')));

program
  .command('cancel')
  .description('stop a job, and keep its finished rounds')
  .argument('[name]', 'by default, the job that is running')
  .addOption(serverFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/cancel.js')));

program
  .command('dashboard')
  .description("print the link to a server's dashboard")
  .addOption(serverFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/dashboard.js')));

program
  .command('sites')
  .description("list a server's sites and open invitations")
  .addOption(serverFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/sites.js')));

program
  .command('revoke')
  .description('shut a site out, or close an invitation')
  .argument('[site]', 'its name')
  .option('--invitation <id>', 'in place of a site')
  .option('--with-sites', 'also shut out the sites that enrolled with that invitation')
  .addOption(serverFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/revoke.js')));

program
  .command('predict')
  .description('label new rows or images, answer prompts, or recommend, search and forecast, with a trained model')
  .argument(
    '<model>',
    "a run folder, a model.safetensors that Covey wrote, or a language model's folder or Hugging Face name",
  )
  .option('--data <path>', 'a file or a folder, which needs no labels or answers')
  .option('--probabilities', "add a column with each class's probability")
  .option('--out <folder>', "where to write a segmentation model's masks")
  .option('--prompt <text>', 'one prompt, in place of --data')
  .option('--query <record>', "one query for a ranking model, as in --query '{ history: [a, b] }'")
  .option('--context <path>', 'the papers, products or documents to search, or the facts that are known')
  .option('--router <name>', 'for Pre-Route: trained, llm, self, rag or lc')
  .option('--until <step>', 'for Pre-Route: decision, passages or answer')
  .addOption(llmFlag())
  .option('--top <n>', 'the length of each list', parsePositiveInteger, 10)
  .option('--encoder <path>', "the model's text encoder, if it came from a folder and this machine has not used it")
  .option('--max-tokens <n>', 'the longest answer', parsePositiveInteger, 64)
  .option('--temperature <t>', 'above 0, answers are drawn at random', parseNonNegative, 0)
  .option('--stream', 'with --json, also write each piece of an answer as a "text" event')
  .option('--sage [options]', "search for each answer step by step, as in --sage '{ width: 4 }'")
  .option('--seed <n>', 'for those draws', parsePositiveInteger, 1)
  .addOption(pluginFlag())
  .addOption(backendFlag())
  .addOption(threadsFlag())
  .addOption(memoryFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/predict.js')));

addAccessFlags(
  program
    .command('evaluate')
    .description('score a trained classifier on a labelled file, or on the rows of real sites, with no training')
    .argument('<model>', 'a run folder, or a model.safetensors that Covey wrote')
    .option('--data <path>', 'a file or a folder on this machine')
    .option('--label <column>', "the column with the labels (default: the model's)")
    .option('--positive <label>', 'of two classes, the one to detect (default: the second)')
    .option('--threshold <p>', 'the probability from which a row counts as positive (default: 0.5)', parseProbability)
    .option('--listen <host:port>', 'in place of --data, ask real sites, which join as for training')
    .option('--out <dir>', "with --listen, the server's folder"),
)
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(backendFlag())
  .addOption(threadsFlag())
  .addOption(memoryFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/evaluate.js')));

program
  .command('anonymize')
  .description("hide the personal details that a text's purpose does not need, and say what changed and why")
  .argument('[text]', 'the text (default: standard input)')
  .option('--data <file>', 'a text file, or JSON Lines of posts')
  .option('--model <path>', 'a run of intent-anony, which also finds indirect cues')
  .option(
    '--entities <model>',
    'a token classifier that finds names (default: dslim/distilbert-NER, a 260 MB download)',
  )
  .option('--no-entities', 'download nothing, and find only the names that a text introduces')
  .option('--encoder <path>', "that model's text encoder, if it came from a folder and this machine has not used it")
  .option('--scene <name>', "one of that model's scenes")
  .option('--intent <name>', 'in place of recognising it: expression, social, professional, information or disclosure')
  .option('--limits <levels>', "your own, as in --limits '{ location: BAN, age: L0 }'")
  .addOption(llmFlag())
  .addOption(backendFlag())
  .addOption(threadsFlag())
  .addOption(memoryFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/anonymize.js')));

program
  .command('export')
  .description('write a trained model as ONNX, or merge a LoRA adapter into its base model')
  .argument('<model>', 'a run folder, or a model.safetensors that Covey wrote')
  .option('--merge', 'write a language model with its adapter added in, as a transformers folder')
  .option('--out <path>', 'where it goes (default: model.onnx, or the folder merged, beside the model)')
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/export.js')));

program
  .command('stats')
  .description('show the statistics that sites pool, with no training')
  .argument('<source>', 'data, a job file or a run folder')
  .option('--listen <host:port>', "ask a job's real sites, which join as for training")
  .option('--out <dir>', "with --listen, the server's folder")
  .option('--histograms', 'add a histogram of each column of numbers')
  .option('--quantiles', 'add the quantiles of each column of numbers')
  .addOption(setFlag())
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/stats.js')));

program
  .command('status')
  .description("say how a run stands, or a server's jobs")
  .argument('[dir]', "a run folder or a server's")
  .addOption(serverFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/status.js')));

program
  .command('report')
  .description('put another run beside a run in its report.html, to see what federating or a setting changed')
  .argument('<dir>', 'the folder of a run that has ended')
  .requiredOption('--baseline <dir>', 'the folder of the run to compare it with, such as one of the method local')
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/report.js')));

program
  .command('methods')
  .description('list the methods')
  .addOption(pluginFlag())
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/methods.js')));

program
  .command('doctor')
  .description('check that this machine can run Covey')
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/doctor.js')));

program
  .command('prune')
  .description("delete the engines' files that Covey never loads here, such as builds for other platforms")
  .option('--dry-run', 'list them, and delete nothing')
  .addOption(jsonFlag())
  .action(lazyAction(() => import('./commands/prune.js')));

// Every write is atomic, so an interrupt needs no clean-up. Dying by the signal also skips native code's exit handlers.
for (const signal of ['SIGINT', 'SIGTERM'] as const) {
  process.once(signal, () => {
    output.setStatusLine('');
    output.log('Interrupted. Repeat the command to go on from the last finished round.');
    interrupt.abort();
    process.kill(process.pid, signal);
    // Linux ignores that signal if this is a container's first process.
    if (process.pid === 1) process.exit(128 + constants.signals[signal]);
  });
}

// A run goes on when the reader of its output, such as `head`, has left.
process.stdout.on('error', (error) => {
  if (getErrorCode(error) !== 'EPIPE') throw error;
});

await runProgram(program, (line) => {
  output.setStatusLine('');
  output.log(line);
});
