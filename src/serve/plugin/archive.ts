// The files that the repo-server sends to a plugin: a gzipped tar, in gRPC messages.

import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream, mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { PLUGIN_REQUEST, WRAPPED } from '../../argocd/protocol.ts';
import { PurserError, systemCode } from '../../lib/errors/error.ts';
import { isInside, Repository } from '../../lib/files/repository.ts';
import { quietly } from '../../lib/files/sweep.ts';
import { Message } from '../grpc/message.ts';
import { readMessage } from '../grpc/transport.ts';

export const MAX_ARCHIVE_BYTES = 2 * 2 ** 30;
const MAX_UNPACKED_BYTES = 4 * 2 ** 30;
const MAX_ENTRIES = 500_000;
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
export async function unpackCheckout(archive: Archive, root: string, directory: string): Promise<Checkout> {
  const links = new Map<string, string>();
  const entries = extract();
  const write = async (): Promise<void> => {
    let [count, bytes] = [0, 0];
    for await (const entry of entries) {
      const { name, type, size = 0, linkname } = entry.header;
      bytes += size;
      if (++count > MAX_ENTRIES || bytes > MAX_UNPACKED_BYTES) throw archiveTooLarge();
      if (leadsOutside(name)) throw outside(name);
      const inRepository = posix.join(archive.folder, name);
      const path = join(root, inRepository);
      const isWanted = !/^\.git(\/|$)/.test(inRepository);
      if (isWanted) mkdirSync(type === 'directory' ? path : dirname(path), { recursive: true });
      if (isWanted && type === 'symlink') links.set(inRepository, linkname ?? '');
      if (isWanted && type === 'file') await pipeline(entry, createWriteStream(path));
      else entry.resume();
    }
  };
  await Promise.all([pipeline(chunksOf(archive), createGunzip({ chunkSize: 1 << 18 }), entries), write()]).catch(
    (error) => {
      entries.destroy();
      throw error instanceof PurserError || /^(ENOSPC|EDQUOT|EROFS|EACCES)$/.test(systemCode(error) ?? '')
        ? error
        : damaged();
    },
  );

  mkdirSync(join(root, directory, '..'), { recursive: true });
  // Links come last, so that nothing is written through one.
  for (const [name, target] of links) {
    if (posix.isAbsolute(target) || leadsOutside(posix.join(dirname(name), target))) throw outside(name);
    if (quietly(() => symlinkSync(target, join(root, name)) ?? true) === undefined) throw damaged();
  }
  const checkout = new Checkout(root, join(root, directory), archive.folder);
  for (const [name, target] of links) {
    const real = quietly(() => realpathSync.native(join(root, name))) ?? join(checkout.root, dirname(name), target);
    if (!isInside(checkout.root, real)) throw outside(name);
    checkout.lacksFiles ||= !checkout.holds(real);
  }
  checkout.lacksFiles ||= !checkout.holds(checkout.directory);
  return checkout;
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
    'Give the repo-server --plugin-tar-exclude for what no application needs, such as .git/*.',
  );
}

function outside(name: string): PurserError {
  return new PurserError(
    'outside-repository',
    `${JSON.stringify(name.slice(0, 200))} in the repository leads outside it`,
    'Remove it, or make it a link within the repository.',
  );
}

function damaged(): PurserError {
  return new PurserError(
    'input',
    'the archive from the repo-server is damaged',
    "Render again, and check the room in the repo-server's temporary folder.",
  );
}
