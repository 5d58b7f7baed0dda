import { systemCode } from '../lib/errors/error.ts';
import { MAX_INPUT_BYTES, tooLarge } from '../lib/yaml/limits.ts';

export async function readStandardInput(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_INPUT_BYTES) throw tooLarge('the standard input');
  }
  return Buffer.concat(chunks);
}

export function printNotices(notices: readonly string[]): void {
  for (const notice of notices) process.stderr.write(`notice: ${notice}\n`);
}

/** For a command that prints and still sets its status. A reader that leaves early, as `head` does, is no failure. */
export function print(text: string, stream: NodeJS.WriteStream = process.stdout): Promise<void> {
  if (stream.listenerCount('error') === 0) stream.on('error', () => undefined);
  return new Promise((resolve, reject) => {
    stream.write(text, (error) =>
      error && !/EPIPE|DESTROYED/.test(`${systemCode(error)}`) ? reject(error) : resolve(),
    );
  });
}
