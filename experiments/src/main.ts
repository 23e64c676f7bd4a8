import { availableParallelism } from 'node:os';
import { basename, join } from 'node:path';
import { Command } from 'commander';
import { parsePositiveInteger } from '../../cli/flags.js';
import { runProgram } from '../../cli/run-program.js';
import { formatMetric } from '../../shared/format.js';
import { writeAtomically } from '../../shared/node/files.js';
import { loadExperiment } from './experiment.js';
import { drawCurves } from './learning-curves.js';
import { formatReport } from './results-table.js';
import { type ExperimentOptions, runExperiment } from './run.js';

const program = new Command('npm run experiment --')
  .description('Compare arms over seeds. The same command resumes.')
  .exitOverride()
  .argument('<name>', 'a name from experiments/, or a YAML file')
  .option('--data <dir>', 'the folder that holds the published data sets', 'data')
  .option('--out <dir>', 'where trials and results go', join('runs', 'experiments'))
  .option('--parallel <n>', 'trials at a time', parsePositiveInteger, availableParallelism())
  .action(async (name: string, flags: ExperimentOptions) => {
    const experiment = await loadExperiment(name);
    const [primaryMetric] = experiment.metrics;
    const results = await runExperiment(experiment, {
      ...flags,
      onResult({ cell, arm, seed, metrics }, folder, done, trialCount) {
        console.error(
          `${done}/${trialCount}  ${cell}, ${arm}, seed ${seed}: ${formatMetric(primaryMetric, metrics[primaryMetric])}  ${folder}`,
        );
      },
    });
    const outputPrefix = join(flags.out, basename(name, '.yaml'));
    const report = formatReport(experiment, results);
    await writeAtomically(`${outputPrefix}.md`, report);
    await writeAtomically(`${outputPrefix}.svg`, drawCurves(experiment, results));
    console.log(`${report}\nCurves: ${outputPrefix}.svg`);
  });

await runProgram(program, console.error);
