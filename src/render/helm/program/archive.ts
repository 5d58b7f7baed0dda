import { buffer } from 'node:stream/consumers';
import { gunzipSync, gzipSync } from 'node:zlib';
import { extract, pack } from 'tar-stream';
import { PurserError, systemCode } from '../../../lib/errors/error.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../../../lib/yaml/limits.ts';

/** The files of a packed chart, by name. They stay in memory, so no name can write outside a folder. */
export async function unpackArchive(bytes: Buffer, shownAs: string): Promise<Map<string, Buffer>> {
  const files = new Map<string, Buffer>();
  try {
    const entries = extract();
    entries.end(gunzipSync(bytes, { maxOutputLength: MAX_INPUT_BYTES }));
    for await (const entry of entries) {
      const content = await buffer(entry);
      if (entry.header.type === 'file') files.set(entry.header.name, content);
    }
  } catch (error) {
    if (systemCode(error) === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(shownAs);
    throw new PurserError('input', `${shownAs} is not a packed chart`, 'Fetch it again: helm dependency build');
  }
  return files;
}

export async function packArchive(files: ReadonlyMap<string, Buffer>): Promise<Buffer> {
  const archive = pack();
  for (const [name, content] of files) archive.entry({ name }, content);
  archive.finalize();
  return gzipSync(await buffer(archive), { level: 0 });
}
