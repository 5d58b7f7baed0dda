// What both sides of the proxy share: the settings of HTTP/2, and gRPC's framing of messages.

import type { Http2Session } from 'node:http2';
import type { Readable, Writable } from 'node:stream';
import { StatusError } from './status.ts';

const STREAM_WINDOW_BYTES = 1 << 20;
const SESSION_WINDOW_BYTES = 16 << 20;
/** A message is preceded by a byte that says whether it is compressed, and by its length in four bytes. */
const PREFIX_BYTES = 5;

export const SESSION_OPTIONS = {
  // A header above 64 KiB breaks Node's whole connection. A peer that knows the limit fails only the one call.
  settings: { initialWindowSize: STREAM_WINDOW_BYTES, maxHeaderListSize: 65_535 },
  maxSendHeaderBlockLength: 1 << 20,
  // In megabytes. Node refuses new streams while more than this waits to be sent, and one message may be 100.
  maxSessionMemory: 4096,
};

export function widenWindow(session: Http2Session): void {
  if (!session.destroyed) session.setLocalWindowSize(SESSION_WINDOW_BYTES);
}

export function ignore(): void {}

export function writeMessage(stream: Writable, message: Buffer): void {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  stream.cork();
  stream.write(prefix);
  if (message.length > 0) stream.write(message);
  stream.uncork();
}

/** The next message, or undefined at the end of the stream. What follows it stays unread. */
export async function readMessage(stream: Readable, maxBytes: number): Promise<Buffer | undefined> {
  const prefix = await readBytes(stream, PREFIX_BYTES);
  if (prefix.length === 0) return undefined;
  if (prefix.length < PREFIX_BYTES) throw cutShort();
  if (prefix[0] === 1) throw StatusError.of('Unimplemented', 'the gateway does not read compressed messages');
  if (prefix[0] !== 0) throw StatusError.of('Internal', 'the data is not a gRPC message');
  const length = prefix.readUInt32BE(1);
  if (length > maxBytes) {
    throw StatusError.of(
      'ResourceExhausted',
      `the message is larger than the gateway's limit (${length} vs. ${maxBytes})`,
    );
  }
  const message = await readBytes(stream, length);
  if (message.length < length) throw cutShort();
  return message;
}

/** Reads a stream that must hold exactly one message. */
export async function readOnlyMessage(stream: Readable, maxBytes: number): Promise<Buffer | undefined> {
  const message = await readMessage(stream, maxBytes);
  if ((await readBytes(stream, 1)).length > 0) throw StatusError.of('Internal', 'the call holds more than one message');
  return message;
}

/** Fewer than `count` bytes only at the end. Memory grows with what arrives, not with what was announced. */
export async function readBytes(stream: Readable, count: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let missing = count;
  while (missing > 0) {
    const chunk: Buffer | null = stream.read(Math.min(missing, stream.readableLength) || undefined);
    if (chunk) {
      chunks.push(chunk.subarray(0, missing));
      if (chunk.length > missing) stream.unshift(chunk.subarray(missing));
      missing -= chunk.length;
    } else if (stream.readableEnded || stream.destroyed) break;
    else await nextEvent(stream);
  }
  return Buffer.concat(chunks);
}

function nextEvent(stream: Readable): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      stream.off('readable', wake).off('end', wake).off('close', wake);
      resolve();
    };
    stream.on('readable', wake).on('end', wake).on('close', wake);
  });
}

function cutShort(): StatusError {
  return StatusError.of('Internal', 'the message is cut short');
}
