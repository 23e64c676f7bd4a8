import type { Baseline, FinalReport, Settings as JobSettings } from '../../federation/final-report.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, Table } from '../components/table.js';
import { labelRuns } from './comparison.js';
import { FactList } from './fact-list.js';

/** The settings that most often decide a result. The others are folded away. */
const MAIN_SETTINGS = [
  /^(seed|rounds)$/,
  /^(method|aggregation|compression)\.name$/,
  /^model\.(name$|from$|plugin$|config\.)/,
  /^clients\.(count|perRound)$/,
  /^data\.(label$|partition\.)/,
  /^train\.(epochs|steps|batchSize|optimizer\.(name|lr)|earlyStopping\.(metric|patience))$/,
  /^privacy\.dp\.(epsilon|delta|noiseMultiplier|clipNorm)$/,
];

const NETWORK_SETTINGS = /^(model\.|train\.(?!earlyStopping))/;

function isMainSetting({ isSimulation, hasMethodsModel }: FinalReport, key: string): boolean {
  if (!isSimulation && key.startsWith('data.partition.')) return false;
  // A method with a model of its own has its options in place of those of a network.
  if (hasMethodsModel && key.startsWith('method.')) return true;
  if (hasMethodsModel && NETWORK_SETTINGS.test(key)) return false;
  return MAIN_SETTINGS.some((pattern) => pattern.test(key));
}

/** If only one job has a protection, one row says so, in place of a row for each of its options. */
function foldProtections(settings: JobSettings, other: JobSettings): JobSettings {
  const entries = Object.entries(settings).map(([key, value]) => {
    const protection = /^privacy\.\w+(?=\.)/.exec(key)?.[0];
    const isShared = Object.keys(other).some((otherKey) => otherKey.startsWith(`${protection}.`));
    return protection && !isShared ? [protection, 'on'] : [key, value];
  });
  return Object.fromEntries(entries);
}

/** The options of two different methods are not alike, and how often a run is scored does not change its result. */
function listDifferences(report: FinalReport, baseline: Baseline): string[][] {
  const own = foldProtections(report.settings, baseline.settings);
  const other = foldProtections(baseline.settings, report.settings);
  const isAlike = (key: string) => report.method === baseline.method || !/^method\.(?!name$)/.test(key);
  return Object.keys({ ...own, ...other })
    .filter((key) => own[key] !== other[key] && isAlike(key) && key !== 'evaluate.every')
    .map((key) => [key, own[key] ?? '–', other[key] ?? '–']);
}

function Differences({ report, baseline }: { readonly report: FinalReport; readonly baseline: Baseline }) {
  const rows = listDifferences(report, baseline);
  if (rows.length === 0) return <p>The baseline has the same settings.</p>;
  const labels = labelRuns(report, baseline);
  return (
    <div class="differences">
      <h3>Where the baseline differs</h3>
      <Table
        label="Where the baseline differs"
        columns={['Setting', labels.run, labels.baseline].map(nameColumn)}
        rows={rows}
      />
    </div>
  );
}

export function Settings({ report }: { readonly report: FinalReport }) {
  const entries = Object.entries(report.settings);
  const others = entries.filter(([key]) => !isMainSetting(report, key));
  return (
    <Card
      title="With which settings?"
      aside={<CsvButton fileName="settings.csv" rows={[['setting', 'value'], ...entries]} />}
    >
      <FactList facts={entries.filter(([key]) => isMainSetting(report, key))} />
      {report.baseline && <Differences report={report} baseline={report.baseline} />}
      <details>
        <summary>{pluralize(others.length, 'more setting')}</summary>
        <FactList facts={others} />
      </details>
    </Card>
  );
}
