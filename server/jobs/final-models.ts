import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoreNotFound, readWholeFile } from '../../shared/node/files.js';
import { buildModelOffer, type ModelOffer } from '../rpc/model-offer.js';
import type { Run } from '../run/run.js';

// A queue moves on to its next job at once, so it keeps each finished job's shared model for sites that were away.

const MODEL_FILE = 'for-sites/model.safetensors';
const OFFER_FILE = 'for-sites/offer.json';
const FORMAT = 1;

interface OfferFile extends Omit<ModelOffer, 'bytes'> {
  readonly format: number;
  /** Who may fetch the model: the owners of the run's members. */
  readonly owners: readonly string[];
}

export async function saveFinalModel(run: Run): Promise<void> {
  const offer = await buildModelOffer(run);
  if (!offer) return;
  const { bytes, ...header } = offer;
  const owners = [...new Set([...run.roster.members.values()].map(({ keyDigest }) => keyDigest))];
  const offerFile: OfferFile = { format: FORMAT, ...header, owners };
  await run.folder.writeFiles({ [MODEL_FILE]: bytes, [OFFER_FILE]: JSON.stringify(offerFile) });
}

/** The client checks the model against the offer's digest. */
export async function readFinalModel(folder: string, owner: string): Promise<ModelOffer | undefined> {
  const json = await readFile(join(folder, OFFER_FILE), 'utf8').catch(ignoreNotFound);
  if (!json) return undefined;
  const { format, owners, ...header }: OfferFile = JSON.parse(json);
  if (format !== FORMAT || !owners.includes(owner)) return undefined;
  return { ...header, bytes: await readWholeFile(join(folder, MODEL_FILE)) };
}
