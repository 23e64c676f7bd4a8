import type { Readable } from 'node:stream';
import type * as wire from '../../protos/messages.js';
import type { AccessRecords } from '../access/open-access-stores.js';
import type { StreamWriter } from '../run/client-roster.js';

/** What the handlers need from the rest of their server. A simulation has neither. */
export type AccessServices = Partial<Pick<AccessRecords, 'siteRegistry' | 'audit'>>;

/** A job as clients are offered it. */
export type JobOffer = Omit<wire.GetJobResponse, 'offerId' | 'moreJobs'>;

/**
 * The federation service for one authenticated caller, whatever transport carries it. A run and a relay each implement
 * it. The handler of a stream returns the function to call when that stream has ended.
 */
export interface FederationRpc {
  getJob(): JobOffer;
  decline(request: wire.DeclineRequest): object;
  join(request: wire.JoinRequest, writer: StreamWriter): () => void;
  heartbeat(request: wire.HeartbeatRequest): object;
  getModel(request: wire.GetModelRequest): AsyncIterable<wire.Sent<wire.GetModelResponse>>;
  download(request: wire.DownloadRequest): Readable;
  upload(request: wire.UploadRequest): wire.UploadResponse | Promise<wire.UploadResponse>;
  submit(request: wire.SubmitRequest): Promise<wire.SubmitResponse>;
  relay(request: wire.RelayRequest, writer: StreamWriter<wire.RelayResponse>): () => void;
  forward(request: wire.ForwardRequest): object;
}
