import { join } from 'node:path';
import { PurserError } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';
import type { Environment } from '../../lib/process/run.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { existing, homeOf } from './environment.ts';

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

/** Where sops and age users keep their keys. */
export function ageKeysFromEnvironment(env: Environment): { ageKey?: string; ageKeyFile?: string } {
  const usualFile = join(env.XDG_CONFIG_HOME || join(homeOf(env), '.config'), 'sops/age/keys.txt');
  return { ageKey: env.SOPS_AGE_KEY || undefined, ageKeyFile: env.SOPS_AGE_KEY_FILE || existing(usualFile) };
}
