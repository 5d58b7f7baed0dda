import { PurserError } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';
import { decodeFile } from '../../lib/yaml/text.ts';

/** The private keys in a key file and in inline text. */
export function ageIdentities({ ageKey = '', ageKeyFile }: { ageKey?: string; ageKeyFile?: string }): string[] {
  const fromFile = ageKeyFile ? decodeFile(readSettingFile(ageKeyFile, 'the path of the age key')) : '';
  const identities = `${ageKey}\n${fromFile}`.match(/(?<=^ *)AGE-SECRET-KEY-[A-Z0-9-]+/gm);
  if (identities) return identities;
  throw new PurserError(
    'settings',
    'no age key is configured',
    'Set ageKeyFile in the settings file, or without such a file SOPS_AGE_KEY_FILE.',
  );
}
