import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';

/** What a connection may do until a call on it has shown a valid credential. Signing in takes two small calls. */
const UNAUTHENTICATED = { maxSeconds: 30, maxBytesRead: 2 ** 18, maxConnections: 2048 };
/** A browser fetches megabytes of script and WebAssembly before it signs in, perhaps over a slow link. */
const MAX_DOWNLOAD_SECONDS = 600;
/** File descriptors that are kept for the database, the spool and checkpoints. */
const RESERVED_FILES = 128;

/** The most files and sockets that this process may have open. Only Linux tells, and elsewhere it is in the thousands. */
export function readOpenFileLimit(): number {
  try {
    return Number(/^Max open files\s+(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}

/** A connection's remote ADDRESS:PORT, as gRPC's `getPeer` writes it. */
export const formatPeer = ({ remoteAddress, remotePort }: Socket) => `${remoteAddress}:${remotePort}`;

/** A connection that has not authenticated yet. */
interface PendingConnection {
  readonly socket: Socket;
  readonly peer: string;
  readonly address: string;
  ageSeconds: number;
  maxSeconds: number;
}

export interface ConnectionLimiterOptions {
  readonly openFileLimit: number;
  isValidCredential(bearer: string): boolean;
  /** Called when a connection is refused because authenticated ones have taken all the room. */
  onFull?(from: string): void;
}

/**
 * Holds a listener's connections, and keeps unauthenticated ones from using up its file descriptors or memory. One
 * that has authenticated is never closed to make room.
 */
export class ConnectionLimiter {
  readonly #sockets = new Set<Socket>();
  /** The unauthenticated connections, by peer. */
  readonly #pending = new Map<string, PendingConnection>();
  /** The same by remote address, oldest first. */
  readonly #pendingByAddress = new Map<string, Set<PendingConnection>>();
  readonly #maxSockets: number;
  readonly #maxPending: number;
  /** Age is counted in its ticks, so that time in which the server was frozen is held against nobody. */
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly options: ConnectionLimiterOptions) {
    const { openFileLimit } = options;
    this.#maxSockets = openFileLimit - Math.min(RESERVED_FILES, openFileLimit / 2);
    this.#maxPending = Math.min(UNAUTHENTICATED.maxConnections, this.#maxSockets / 2);
  }

  /** Takes a new connection. Past a cap it closes an unauthenticated one, which is the new one only if there is no other. */
  add(socket: Socket): void {
    const peer = formatPeer(socket);
    const address = socket.remoteAddress ?? '';
    // One port can reach two of this machine's addresses at once, and calls could not be told apart.
    this.#drop(this.#pending.get(peer));
    if (this.#pending.size >= this.#maxPending || this.#sockets.size >= this.#maxSockets)
      this.#drop(this.#chooseToDrop());
    if (this.#sockets.size >= this.#maxSockets) {
      socket.destroy();
      this.options.onFull?.(address);
      return;
    }
    const connection = { socket, peer, address, ageSeconds: 0, maxSeconds: UNAUTHENTICATED.maxSeconds };
    this.#sockets.add(socket);
    this.#pending.set(peer, connection);
    this.#pendingByAddress.set(address, (this.#pendingByAddress.get(address) ?? new Set()).add(connection));
    socket.on('close', () => {
      this.#sockets.delete(socket);
      this.#forget(connection);
    });
    this.#timer ??= setInterval(() => this.#tick(), 1000).unref();
  }

  isUnauthenticated(peer: string): boolean {
    return this.#pending.has(peer);
  }

  /** Lifts a connection's limits if a call's credential is valid. It takes the headers alone, as the body may be slow. */
  checkCredential(peer: string, bearer: string | undefined): void {
    const connection = this.#pending.get(peer);
    if (connection && bearer && this.options.isValidCredential(bearer)) this.#forget(connection);
  }

  allowDownload(peer: string): void {
    const connection = this.#pending.get(peer);
    if (connection) connection.maxSeconds = MAX_DOWNLOAD_SECONDS;
  }

  closeAll(): void {
    clearInterval(this.#timer);
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The oldest from the address that has the most, so that a flood pushes out its own connections first. */
  #chooseToDrop(): PendingConnection | undefined {
    let largest = new Set<PendingConnection>();
    for (const connections of this.#pendingByAddress.values())
      if (connections.size > largest.size) largest = connections;
    return largest.values().next().value;
  }

  #tick(): void {
    for (const connection of this.#pending.values()) {
      connection.ageSeconds++;
      if (connection.ageSeconds > connection.maxSeconds || connection.socket.bytesRead > UNAUTHENTICATED.maxBytesRead)
        this.#drop(connection);
    }
  }

  #drop(connection: PendingConnection | undefined): void {
    if (!connection) return;
    this.#forget(connection);
    this.#sockets.delete(connection.socket);
    connection.socket.destroy();
  }

  #forget(connection: PendingConnection): void {
    const sameAddress = this.#pendingByAddress.get(connection.address);
    if (!sameAddress?.delete(connection)) return;
    if (sameAddress.size === 0) this.#pendingByAddress.delete(connection.address);
    this.#pending.delete(connection.peer);
  }
}
