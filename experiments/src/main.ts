import { join } from 'node:path';
import { Command } from 'commander';
import { runExperiment } from '../../cli/commands/experiment.js';
import { addExperimentFlags, type ExperimentFlags } from '../../cli/experiment-flags.js';
import { Output } from '../../cli/output.js';
import { runProgram } from '../../cli/run-program.js';
import { writeAtomically } from '../../shared/node/files.js';
import { prepareDataset } from './datasets/prepare.js';
import { loadExperiment, setUpTrial } from './experiment.js';
import { drawCurves } from './learning-curves.js';
import { formatReport } from './results-table.js';

const program = addExperimentFlags(new Command('npm run experiment --'))
  .description('Run "covey experiment" with the published data sets and the probes, and write tables for the docs.')
  .exitOverride()
  .argument('<name>', 'a name from experiments/, or a YAML file')
  .option('--data <dir>', 'the folder that holds the published data sets', 'data')
  .action(async (name: string, flags: ExperimentFlags & { data: string }) => {
    const output = new Output(flags.json);
    const experiment = await loadExperiment(name);
    const setupOptions = {
      leakage: experiment.written.leakage,
      prepareDataset: (dataset: string) => prepareDataset(dataset, flags.data, join(flags.out, 'data')),
    };
    await runExperiment(output, experiment, flags, {
      setUpTrial: (settings) => setUpTrial(settings, setupOptions),
      async showResults(summary, results) {
        const outputPrefix = join(flags.out, experiment.name);
        const report = formatReport(summary, results);
        await writeAtomically(`${outputPrefix}.md`, report);
        await writeAtomically(`${outputPrefix}.svg`, drawCurves(summary));
        output.print(`${report}\nCurves: ${outputPrefix}.svg`);
      },
    });
  });

await runProgram(program, console.error);
