// The messages as they are received, with every field present. A sender may leave any field out: see `Sent`.

export type { Assignment__Output as Assignment } from './generated/covey/v1/Assignment.js';
export type { CancelJobRequest__Output as CancelJobRequest } from './generated/covey/v1/CancelJobRequest.js';
export type { CancelJobResponse__Output as CancelJobResponse } from './generated/covey/v1/CancelJobResponse.js';
export type { ChallengeRequest__Output as ChallengeRequest } from './generated/covey/v1/ChallengeRequest.js';
export type { ChallengeResponse__Output as ChallengeResponse } from './generated/covey/v1/ChallengeResponse.js';
export type { ClientReport__Output as ClientReport } from './generated/covey/v1/ClientReport.js';
export type { DeclineRequest__Output as DeclineRequest } from './generated/covey/v1/DeclineRequest.js';
export type { DownloadRequest__Output as DownloadRequest } from './generated/covey/v1/DownloadRequest.js';
export type { End__Output as End } from './generated/covey/v1/End.js';
export type { ForwardRequest__Output as ForwardRequest } from './generated/covey/v1/ForwardRequest.js';
export type { GetJobRequest__Output as GetJobRequest } from './generated/covey/v1/GetJobRequest.js';
export type { GetJobResponse__Output as GetJobResponse } from './generated/covey/v1/GetJobResponse.js';
export type { GetModelRequest__Output as GetModelRequest } from './generated/covey/v1/GetModelRequest.js';
export type { GetModelResponse__Output as GetModelResponse } from './generated/covey/v1/GetModelResponse.js';
export type { HeartbeatRequest__Output as HeartbeatRequest } from './generated/covey/v1/HeartbeatRequest.js';
export type { InviteRequest__Output as InviteRequest } from './generated/covey/v1/InviteRequest.js';
export type { InviteResponse__Output as InviteResponse } from './generated/covey/v1/InviteResponse.js';
export type { JobStatus__Output as JobStatus } from './generated/covey/v1/JobStatus.js';
export type { JoinRequest__Output as JoinRequest } from './generated/covey/v1/JoinRequest.js';
export type { JoinResponse__Output as JoinResponse } from './generated/covey/v1/JoinResponse.js';
export type { ListJobsResponse__Output as ListJobsResponse } from './generated/covey/v1/ListJobsResponse.js';
export type { ListSitesResponse__Output as ListSitesResponse } from './generated/covey/v1/ListSitesResponse.js';
export type { Payload__Output as Payload } from './generated/covey/v1/Payload.js';
export type { RelayRequest__Output as RelayRequest } from './generated/covey/v1/RelayRequest.js';
export type { RelayResponse__Output as RelayResponse } from './generated/covey/v1/RelayResponse.js';
export type { RevokeRequest__Output as RevokeRequest } from './generated/covey/v1/RevokeRequest.js';
export type { RevokeResponse__Output as RevokeResponse } from './generated/covey/v1/RevokeResponse.js';
export type { Settlement__Output as Settlement } from './generated/covey/v1/Settlement.js';
export type { SignInRequest__Output as SignInRequest } from './generated/covey/v1/SignInRequest.js';
export type { SignInResponse__Output as SignInResponse } from './generated/covey/v1/SignInResponse.js';
export type { SubmitJobRequest__Output as SubmitJobRequest } from './generated/covey/v1/SubmitJobRequest.js';
export type { SubmitJobResponse__Output as SubmitJobResponse } from './generated/covey/v1/SubmitJobResponse.js';
export type { SubmitRequest__Output as SubmitRequest } from './generated/covey/v1/SubmitRequest.js';
export type { SubmitResponse__Output as SubmitResponse } from './generated/covey/v1/SubmitResponse.js';
export type { TaskProgress__Output as TaskProgress } from './generated/covey/v1/TaskProgress.js';
export type { UploadRequest__Output as UploadRequest } from './generated/covey/v1/UploadRequest.js';
export type { UploadResponse__Output as UploadResponse } from './generated/covey/v1/UploadResponse.js';
export type { Welcome__Output as Welcome } from './generated/covey/v1/Welcome.js';

export type Sent<Message> = Message extends Uint8Array
  ? Uint8Array
  : Message extends (infer Item)[]
    ? Sent<Item>[]
    : Message extends object
      ? { [Field in keyof Message]?: Sent<Message[Field]> }
      : Message;
