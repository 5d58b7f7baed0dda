// Reading files and folders, with errors that say whose they are.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { PurserError, systemCode } from '../errors/error.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../yaml/limits.ts';

export function isMissing(error: unknown): boolean {
  return systemCode(error) === 'ENOENT' || systemCode(error) === 'ENOTDIR';
}

/** The names in a folder; none if it does not exist. */
export function listFolder(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return [];
    throw error;
  }
}

/** The content of an input file, or undefined if there is none. */
export function readInput(path: string, shownAs = path): Buffer | undefined {
  try {
    const status = statSync(path);
    if (status.isDirectory()) throw new PurserError('input', `${shownAs} is a folder`, 'Name a file.');
    if (status.size > MAX_INPUT_BYTES) throw tooLarge(shownAs);
    return readFileSync(path);
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
}

/** The content of a file that the operator named in `setting`. */
export function readSettingFile(path: string, setting: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new PurserError('settings', `cannot read ${path} (${systemCode(error)})`, `Check ${setting}.`);
  }
}
