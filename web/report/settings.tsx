import type { Baseline, FinalReport, Settings as JobSettings } from '../../federation/final-report.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, Table } from '../components/table.js';
import { labelRuns } from './comparison.js';

/** The settings that most often decide a result. The others are folded away. */
const MAIN_SETTINGS = [
  /^(seed|rounds)$/,
  /^(method|aggregation|compression)\.name$/,
  /^model\.(name|from|plugin)$/,
  /^clients\.(count|perRound)$/,
  /^data\.(label$|partition\.)/,
  /^train\.(epochs|steps|batchSize|optimizer\.(name|lr)|earlyStopping\.(metric|patience))$/,
  /^privacy\.dp\.(epsilon|delta|noiseMultiplier|clipNorm)$/,
];

const NETWORK_SETTINGS = /^(model\.|train\.(?!earlyStopping))/;

const isMainSetting = (key: string) => MAIN_SETTINGS.some((pattern) => pattern.test(key));

const SettingList = ({ entries }: { readonly entries: readonly (readonly [string, string])[] }) => (
  <dl class="settings">
    {entries.map(([key, value]) => (
      <div>
        <dt>{key}</dt>
        <dd>{value}</dd>
      </div>
    ))}
  </dl>
);

/** The options of two different methods are not alike, and how often a run is scored does not change its result. */
function listDifferences(own: JobSettings, other: JobSettings): string[] {
  const isAlike = (key: string) => own['method.name'] === other['method.name'] || !/^method\.(?!name$)/.test(key);
  return Object.keys({ ...own, ...other }).filter(
    (key) => own[key] !== other[key] && isAlike(key) && key !== 'evaluate.every',
  );
}

function Differences({ report, baseline }: { readonly report: FinalReport; readonly baseline: Baseline }) {
  const keys = listDifferences(report.settings, baseline.settings);
  if (keys.length === 0) return <p>The baseline has the same settings.</p>;
  const labels = labelRuns(report, baseline);
  return (
    <div class="differences">
      <h3>Where the baseline differs</h3>
      <Table
        label="Where the baseline differs"
        columns={['Setting', labels.run, labels.baseline].map(nameColumn)}
        rows={keys.map((key) => [key, report.settings[key] ?? '–', baseline.settings[key] ?? '–'])}
      />
    </div>
  );
}

export function Settings({ report }: { readonly report: FinalReport }) {
  const entries = Object.entries(report.settings);
  // A method with a model of its own has its options in place of those of a network.
  const isMain = (key: string) =>
    report.hasMethodsModel
      ? key.startsWith('method.') || (isMainSetting(key) && !NETWORK_SETTINGS.test(key))
      : isMainSetting(key);
  const others = entries.filter(([key]) => !isMain(key));
  return (
    <Card
      title="With which settings?"
      aside={<CsvButton fileName="settings.csv" rows={[['setting', 'value'], ...entries]} />}
    >
      <SettingList entries={entries.filter(([key]) => isMain(key))} />
      {report.baseline && <Differences report={report} baseline={report.baseline} />}
      <details>
        <summary>{pluralize(others.length, 'more setting')}, with their defaults filled in</summary>
        <SettingList entries={others} />
      </details>
    </Card>
  );
}
