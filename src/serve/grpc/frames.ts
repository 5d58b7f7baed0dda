// gRPC's framing: a byte that says whether the message is compressed, its length in four bytes, and the message.
import type { Readable, Writable } from 'node:stream';
import { Status } from './status.ts';

const PREFIX_BYTES = 5;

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
  if (prefix[0] === 1) throw Status.of('Unimplemented', 'the gateway does not read compressed messages');
  if (prefix[0] !== 0) throw Status.of('Internal', 'the data is not a gRPC message');
  const length = prefix.readUInt32BE(1);
  if (length > maxBytes) {
    throw Status.of('ResourceExhausted', `the message is larger than the gateway's limit (${length} vs. ${maxBytes})`);
  }
  const message = await readBytes(stream, length);
  if (message.length < length) throw cutShort();
  return message;
}

/** Reads a stream that must hold exactly one message. */
export async function readOnlyMessage(stream: Readable, maxBytes: number): Promise<Buffer | undefined> {
  const message = await readMessage(stream, maxBytes);
  if ((await readBytes(stream, 1)).length > 0) throw Status.of('Internal', 'the call holds more than one message');
  return message;
}

/** Fewer than `count` bytes only at the end. Memory grows with what arrives, not with what was announced. */
async function readBytes(stream: Readable, count: number): Promise<Buffer> {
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

function cutShort(): Status {
  return Status.of('Internal', 'the message is cut short');
}
