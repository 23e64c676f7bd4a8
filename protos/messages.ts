// The messages as they are received, with every field present. A sender may leave any field out: see `Sent`.
export type { Assignment__Output as Assignment } from './generated/covey/v1/Assignment.js';
export type { DownloadRequest__Output as DownloadRequest } from './generated/covey/v1/DownloadRequest.js';
export type { End__Output as End } from './generated/covey/v1/End.js';
export type { GetJobRequest__Output as GetJobRequest } from './generated/covey/v1/GetJobRequest.js';
export type { GetJobResponse__Output as GetJobResponse } from './generated/covey/v1/GetJobResponse.js';
export type { HeartbeatRequest__Output as HeartbeatRequest } from './generated/covey/v1/HeartbeatRequest.js';
export type { JoinRequest__Output as JoinRequest } from './generated/covey/v1/JoinRequest.js';
export type { JoinResponse__Output as JoinResponse } from './generated/covey/v1/JoinResponse.js';
export type { Payload__Output as Payload } from './generated/covey/v1/Payload.js';
export type { Settlement__Output as Settlement } from './generated/covey/v1/Settlement.js';
export type { SubmitRequest__Output as SubmitRequest } from './generated/covey/v1/SubmitRequest.js';
export type { SubmitResponse__Output as SubmitResponse } from './generated/covey/v1/SubmitResponse.js';
export type { UploadRequest__Output as UploadRequest } from './generated/covey/v1/UploadRequest.js';
export type { UploadResponse__Output as UploadResponse } from './generated/covey/v1/UploadResponse.js';

export type { Welcome__Output as Welcome } from './generated/covey/v1/Welcome.js';

export type Sent<Message> = Message extends Uint8Array
  ? Uint8Array
  : Message extends object
    ? { [Field in keyof Message]?: Sent<Message[Field]> }
    : Message;
