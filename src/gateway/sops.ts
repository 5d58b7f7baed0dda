import { ageIdentities } from '../config/age.ts';
import type { SopsSettings } from '../config/schema.ts';
import { PurserError } from '../errors/error.ts';
import type { Absent, Found } from '../stores/store.ts';
import { decodeFile } from '../yaml/text.ts';
import type { GitFiles } from './git-files.ts';

export async function readSopsFile(files: GitFiles, path: string, settings: SopsSettings): Promise<Found | Absent> {
  const bytes = await files.read(path);
  if (!bytes) {
    const next = "Commit it, or correct the path: it starts at the application's folder.";
    return { absent: new PurserError('absent', `the repository has no SOPS file ${path}`, next) };
  }
  const { decryptSops } = await import('../stores/sops/decrypt.ts');
  return { content: await decryptSops(decodeFile(bytes), ageIdentities(settings)), isSecret: true };
}
