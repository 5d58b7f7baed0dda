// The files that the repo-server sends to a plugin: a gzipped tar, in gRPC messages.

import { createHash } from 'node:crypto';
import { closeSync, createReadStream, mkdirSync, openSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { PLUGIN_REQUEST, WRAPPED } from '../../argocd/protocol.ts';
import { PurserError, systemCode } from '../../lib/errors/error.ts';
import { DISK_FAULT } from '../../lib/files/private.ts';
import { isInside, Repository } from '../../lib/files/repository.ts';
import { Message } from '../grpc/message.ts';
import { readMessage } from '../grpc/transport.ts';

export const MAX_ARCHIVE_BYTES = 2 * 2 ** 30;
const UNPACKED_LIMITS = { bytes: 4 * 2 ** 30, entries: 500_000 };
/** Linux gives up on a path after this many. */
const MAX_LINKS_FOLLOWED = 40;
const MAX_MESSAGE_BYTES = 64 << 20;

export interface Archive {
  /** The file that holds the messages as they came. */
  path: string;
  /** The SHA-256 of the gzipped tar, in hex. */
  checksum: string;
  /** Where the archive's root lies in the repository. It is `.` unless only a part was sent. */
  folder: string;
}

/**
 * A repository of which only `folder` may have been sent. A path outside that is an error, and sets `lacksFiles`, so
 * that a file which was not sent is never taken for one that does not exist.
 */
export class Checkout extends Repository {
  lacksFiles = false;
  readonly #sent: string;

  constructor(
    root: string,
    directory: string,
    readonly folder: string,
  ) {
    super(root, directory, false, '');
    this.#sent = join(this.root, folder);
  }

  holds(path: string): boolean {
    return isInside(this.#sent, path);
  }

  override confine(path: string, shownAs?: string): string {
    const real = super.confine(path, shownAs);
    if (this.holds(real)) return real;
    this.lacksFiles = true;
    throw new PurserError(
      'outside-repository',
      'the repo-server has sent only a part of the repository',
      'Render again.',
    );
  }
}

/** Unpacks folders, files and links under `root`, without `.git`. `directory` is the application's folder in the repository. */
export async function unpackCheckout(
  archive: Archive,
  root: string,
  directory: string,
  limits = UNPACKED_LIMITS,
): Promise<Checkout> {
  const links = new Map<string, string>();
  const entries = extract();
  const write = async (): Promise<void> => {
    let [count, bytes] = [0, 0];
    for await (const entry of entries) {
      const { name, type, size = 0, linkname } = entry.header;
      bytes += size;
      if (++count > limits.entries || bytes > limits.bytes) throw archiveTooLarge();
      if (leadsOutside(name)) throw outside(name);
      if (type !== 'directory' && type !== 'file' && type !== 'symlink') throw notPlain(name);
      const inRepository = posix.join(archive.folder, name, '.');
      const path = join(root, inRepository);
      const isWanted = !/^\.git(\/|$)/.test(inRepository);
      if (isWanted) mkdirSync(type === 'directory' ? path : dirname(path), { recursive: true });
      if (isWanted && type === 'symlink') links.set(inRepository, linkname ?? '');
      if (isWanted && type === 'file') await writeEntry(entry as AsyncIterable<Buffer>, path);
      else entry.resume();
    }
  };
  // Padding and extended headers are in no entry's size.
  const gunzipped = atMost(limits.bytes, archiveTooLarge);
  const read = pipeline(chunksOf(archive), createGunzip({ chunkSize: 1 << 18 }), gunzipped, entries);
  // Either side's failure ends the other. Both are awaited, so that nothing is written after this returns.
  const errors = (await Promise.allSettled([write(), read])).flatMap((end) => ('reason' in end ? [end.reason] : []));
  if (errors.length > 0) throw cannotUnpack(errors.find((error) => error instanceof PurserError) ?? errors[0]);

  // Links come last, so that nothing is written through one. A link that has entries beneath it finds its place taken.
  const destinations = [...links.keys()].map((name) => destinationOf(name, links));
  try {
    for (const [name, target] of links) symlinkSync(target, join(root, name));
  } catch (error) {
    throw cannotUnpack(error);
  }
  const checkout = new Checkout(root, join(root, directory), archive.folder);
  const needed = [checkout.directory, ...destinations.map((name) => join(checkout.root, name))];
  checkout.lacksFiles = !needed.every((path) => checkout.holds(path));
  return checkout;
}

/**
 * Where a link leads, from the repository's root. The file system cannot say that for a link whose target does not
 * exist, and a target outside may come to exist later.
 */
function destinationOf(link: string, links: ReadonlyMap<string, string>): string {
  const reached: string[] = [];
  const ahead = link.split('/').reverse();
  for (let followed = 0; ahead.length > 0; ) {
    const step = ahead.pop() as string;
    if (step === '..' && reached.pop() === undefined) throw outside(link);
    if (step === '..' || step === '.' || step === '') continue;
    const target = links.get([...reached, step].join('/'));
    if (target === undefined) reached.push(step);
    else if (posix.isAbsolute(target)) throw outside(link);
    else if (++followed > MAX_LINKS_FOLLOWED) return link;
    else ahead.push(...target.split('/').reverse());
  }
  return reached.join('/');
}

/** A stage of a pipeline that fails once more than `maxBytes` have passed. */
export function atMost(maxBytes: number, excess: () => Error) {
  return async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const chunk of chunks) {
      size += chunk.length;
      if (size > maxBytes) throw excess();
      yield chunk;
    }
  };
}

/** A stream for each of a chart's many small files would cost more than the writing. */
async function writeEntry(chunks: AsyncIterable<Buffer>, path: string): Promise<void> {
  const descriptor = openSync(path, 'w');
  try {
    for await (const chunk of chunks) writeFileSync(descriptor, chunk);
  } finally {
    closeSync(descriptor);
  }
}

async function* chunksOf({ path, checksum }: Archive): AsyncGenerator<Buffer> {
  const messages = createReadStream(path, { highWaterMark: 1 << 20 });
  const hash = createHash('sha256');
  try {
    for (
      let bytes = await readMessage(messages, MAX_MESSAGE_BYTES);
      bytes;
      bytes = await readMessage(messages, MAX_MESSAGE_BYTES)
    ) {
      for (const chunk of Message.parse(bytes).message(PLUGIN_REQUEST.file)?.all(WRAPPED) ?? []) {
        hash.update(chunk);
        yield chunk;
      }
    }
  } finally {
    messages.destroy();
  }
  if (hash.digest('hex') !== checksum) throw damaged();
}

function leadsOutside(name: string): boolean {
  return /^(\/|\.\.(\/|$))/.test(posix.normalize(name));
}

export function archiveTooLarge(): PurserError {
  return new PurserError(
    'limit',
    'the files from the repo-server are more than 2 GiB packed, 4 GiB unpacked, or 500,000 in number',
    'Set reposerver.plugin.tar.exclusions in Argo CD to .git/*.',
  );
}

function outside(name: string): PurserError {
  return new PurserError(
    'outside-repository',
    `${JSON.stringify(name.slice(0, 200))} in the repository leads outside it`,
    'Remove it, or make it a link within the repository.',
  );
}

/** Git holds nothing else, and to pass over such an entry could drop a file from the application. */
function notPlain(name: string): PurserError {
  return new PurserError(
    'input',
    `${JSON.stringify(name.slice(0, 200))} in the repository is not a file, a folder or a symbolic link`,
    'Replace it with a plain file.',
  );
}

/** Whatever is not the disk's fault is the archive's. */
export function cannotUnpack(error: unknown): PurserError {
  if (error instanceof PurserError) return error;
  const code = systemCode(error) ?? '';
  if (!DISK_FAULT.test(code)) return damaged();
  return new PurserError(
    'system',
    `cannot write the files from the repo-server to disk (${code})`,
    "Make room in the gateway's ARGOCD_CMP_WORKDIR.",
  );
}

export function damaged(): PurserError {
  return new PurserError(
    'input',
    'the archive from the repo-server is damaged',
    "Render again, and check the room in the repo-server's temporary folder.",
  );
}
