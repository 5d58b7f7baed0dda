import { posix } from 'node:path';
import * as z from 'zod/mini';
import { ageIdentities, ageKeysFromEnvironment } from '../../access/settings/age.ts';
import { optionalText } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import type { SecretAddress } from '../../syntax/references/reference.ts';
import type { Absent, Reader, StoredSecret } from '../store.ts';
import { storeType } from '../store.ts';

const settings = z.strictObject({ ageKeyFile: optionalText, ageKey: optionalText });

/** SOPS files in the application's repository, encrypted with age. */
export const sops = storeType({
  name: 'sops',
  manual: { page: 'stores.md#sops', testedAgainst: 'Files that sops wrote' },
  settings,
  credentials: ['ageKey', 'ageKeyFile'],
  guardsOwnLogin: true,
  howToSeparate: (project) => `Put {project} in the file's path, or set it under projects.${project}.`,
  parameters: [],
  hasVersions: false,
  open: (keys) => ({ read: (address, reader) => readSopsFile(address, reader, keys) }),
  fromEnvironment: ageKeysFromEnvironment,
  isInRepository: true,
  avp: { name: 'sops', variablePrefix: 'SOPS_' },
});

async function readSopsFile(
  { path }: SecretAddress,
  reader: Reader,
  keys: z.infer<typeof settings>,
): Promise<StoredSecret | Absent> {
  const { repository } = reader;
  reader.checkPath?.(/(^|\/)\.\.(\/|$)/.test(path) ? repository.show(repository.locate(path)) : path);
  return reader.cached([posix.normalize(path)], async () => {
    const bytes = await reader.readFile(path);
    if (!bytes) {
      const next = "Commit it, or correct the path: it starts at the application's folder.";
      return { absent: new PurserError('absent', `the SOPS file ${path} does not exist`, next) };
    }
    const { decryptSops } = await import('./decrypt.ts');
    return { content: await decryptSops(decodeFile(bytes), ageIdentities(keys)), isSecret: true };
  });
}
