// The files that Hugging Face's own tools keep on a machine. Covey only reads them.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const isOn = (value = '') => /^(1|on|yes|true)$/i.test(value);

const expandHome = (path: string) => path.replace(/^~(?=$|[/\\])/, homedir());

const getHubHome = ({ HF_HOME, XDG_CACHE_HOME } = process.env) =>
  HF_HOME || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'huggingface');

const readTrimmed = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined);

export const isHubOffline = () => isOn(process.env.HF_HUB_OFFLINE || process.env.TRANSFORMERS_OFFLINE);

/** From the environment, or else from the file that `hf auth login` writes. */
export function findHubToken(): string | undefined {
  const { HF_TOKEN, HUGGING_FACE_HUB_TOKEN, HF_TOKEN_PATH, HF_HUB_DISABLE_IMPLICIT_TOKEN } = process.env;
  if (isOn(HF_HUB_DISABLE_IMPLICIT_TOKEN)) return undefined;
  const token = (HF_TOKEN || HUGGING_FACE_HUB_TOKEN)?.trim();
  return token || readTrimmed(expandHome(HF_TOKEN_PATH || join(getHubHome(), 'token')));
}

/** The folder with the files of a branch, a tag or a commit, if `huggingface_hub` has downloaded any. */
export function findHubSnapshot(repo: string, revision: string): string | undefined {
  const { HF_HUB_CACHE, HUGGINGFACE_HUB_CACHE } = process.env;
  const cache = expandHome(HF_HUB_CACHE || HUGGINGFACE_HUB_CACHE || join(getHubHome(), 'hub'));
  const folder = join(cache, `models--${repo.replace('/', '--')}`);
  const commit = readTrimmed(join(folder, 'refs', revision)) ?? revision;
  return [join(folder, 'snapshots', commit)].find(existsSync);
}
