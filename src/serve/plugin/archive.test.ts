import { hash } from 'node:crypto';
import { createWriteStream, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';
import { type Headers, pack } from 'tar-stream';
import { describe, expect, it, onTestFinished } from 'vitest';
import { PLUGIN_REQUEST, WRAPPED } from '../../argocd/protocol.ts';
import { Message } from '../grpc/message.ts';
import { writeMessage } from '../grpc/transport.ts';
import { type Checkout, unpackCheckout } from './archive.ts';

type Entry = Headers & { content?: string };

const LIMITS = { bytes: 100_000, entries: 50 };
const file = (name: string, content = 'a'): Entry => ({ name, content });
const link = (name: string, linkname: string): Entry => ({ name, linkname, type: 'symlink' });

async function tarOf(entries: Entry[]): Promise<Buffer> {
  const tar = pack();
  for (const { content = '', ...header } of entries) tar.entry(header, content);
  tar.finalize();
  const chunks: Buffer[] = [];
  for await (const chunk of tar) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/** Whatever comes of it, nothing may appear beside the folder that is unpacked into. */
async function unpack(content: Entry[] | Buffer, { folder = '.', directory = '.' } = {}): Promise<Checkout> {
  const base = mkdtempSync(join(tmpdir(), 'purser-archive-'));
  onTestFinished(() => rmSync(base, { recursive: true }));
  const [path, root] = [join(base, 'archive'), join(base, 'root')];
  const bytes = Array.isArray(content) ? gzipSync(await tarOf(content)) : content;
  const messages = createWriteStream(path);
  writeMessage(messages, Message.EMPTY.with(PLUGIN_REQUEST.file, Message.EMPTY.with(WRAPPED, bytes)).toBytes());
  await finished(messages.end());
  mkdirSync(root);
  try {
    return await unpackCheckout({ path, folder, checksum: hash('sha256', bytes) }, root, directory, LIMITS);
  } finally {
    expect(readdirSync(base).sort()).toEqual(['archive', 'root']);
  }
}

describe('an archive', () => {
  it('gives long and non-ASCII names their files, and leaves out .git', async () => {
    const long = `${'folder/'.repeat(60)}${'n'.repeat(250)}.yaml`;
    const foreign = 'größe/配置 🔑.yaml';
    const { root } = await unpack([
      ...[long, foreign, '..a', '.gitignore', '.git/config'].map((name) => file(name, name)),
      link('to-long', long),
      link('zu größe', foreign),
    ]);
    const read = (name: string): string => readFileSync(join(root, name), 'utf8');

    expect([long, foreign, 'to-long', 'zu größe'].map(read)).toEqual([long, foreign, long, foreign]);
    expect(readdirSync(root).sort()).toEqual(['..a', '.gitignore', 'folder', 'größe', 'to-long', 'zu größe']);
  });

  it('may hold chains of links, links to nothing and loops', async () => {
    const links = [link('a/up', '..'), link('b', 'a/up/a/up/file'), link('gone', 'a/none'), link('loop', 'loop')];
    const { root, lacksFiles } = await unpack([...links, file('file', 'content')]);

    expect([readFileSync(join(root, 'b'), 'utf8'), lacksFiles]).toEqual(['content', false]);
  });

  it("may have a link on the way to the application's folder", async () => {
    const checkout = await unpack([link('current', 'v2'), file('v2/shop/a')], { directory: 'current/shop' });

    expect(checkout.directory).toBe(join(checkout.root, 'v2/shop'));
  });

  it.each([
    ['b', false],
    ['../shop/b', false],
    ['../shared/b', true],
  ])('of one folder, with a link to %s, lacks files: %s', async (target, lacksFiles) => {
    const checkout = await unpack([link('a', target), file('b')], { folder: 'shop', directory: 'shop' });

    expect(checkout.lacksFiles).toBe(lacksFiles);
  });

  it.each<[string, Entry[]]>([
    ['a name that climbs', [file('a/../../escaped')]],
    ['an absolute name', [file(join(tmpdir(), 'purser-escaped'))]],
    ['a link that climbs', [link('a/b', '../../archive')]],
    ['an absolute link', [link('a', tmpdir())]],
    ['a chain of links', [link('a/up', '..'), link('b', 'a/up/../archive')]],
    ['a chain of links to what does not exist yet', [link('a/up', '..'), link('b', 'a/up/../later')]],
    ['a link that leaves and comes back', [link('a/up', '..'), link('b', 'a/up/../root')]],
    ['a file behind a link', [link('a', '..'), file('a/escaped')]],
    ['a file over a link', [link('a', '../escaped'), file('a')]],
  ])('is refused for %s', async (_name, entries) => {
    await expect(unpack(entries)).rejects.toMatchObject({ code: 'outside-repository' });
  });

  it.each(['link', 'fifo', 'character-device'] as const)('is refused for an entry of type %s', async (type) => {
    await expect(unpack([{ name: 'a', type, linkname: '../archive' }])).rejects.toThrow('is not a file, a folder');
  });

  it.each<[string, () => Promise<Entry[] | Buffer>]>([
    ['many files together', async () => [1, 2, 3].map((name) => file(String(name), 'a'.repeat(40_000)))],
    ['too many entries', async () => Array.from({ length: 51 }, (_, index) => file(`.git/${index}`, ''))],
    ['padding', async () => gzipSync(Buffer.concat([await tarOf([file('a')]), Buffer.alloc(1 << 20)]))],
  ])('is too large with %s', async (_name, make) => {
    await expect(unpack(await make())).rejects.toMatchObject({ code: 'limit' });
  });

  it.each<[string, (tar: Buffer) => Promise<Entry[] | Buffer> | Entry[] | Buffer]>([
    ['it is no gzip', (tar) => tar],
    ['it is empty', () => Buffer.alloc(0)],
    ['it is no tar', () => gzipSync('text'.repeat(1000))],
    ['the gzip is cut short', (tar) => gzipSync(tar).subarray(0, -10)],
    ['the tar is cut short', (tar) => gzipSync(tar.subarray(0, 1500))],
    ['a file is also a folder', () => [file('a'), file('a/b')]],
    ['a file lies behind a link that stays inside', () => [file('b/c'), link('a', 'b'), file('a/c')]],
  ])('is damaged if %s', async (_name, spoil) => {
    await expect(unpack(await spoil(await tarOf([file('a', 'a'.repeat(5000))])))).rejects.toThrow('is damaged');
  });
});
