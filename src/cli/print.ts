import { systemCode } from '../errors/error.ts';

/** For a command that prints and still sets its status. A reader that leaves early, as `head` does, is no failure. */
export function print(text: string, stream: NodeJS.WriteStream = process.stdout): Promise<void> {
  if (stream.listenerCount('error') === 0) stream.on('error', () => undefined);
  return new Promise((resolve, reject) => {
    stream.write(text, (error) =>
      error && !/EPIPE|DESTROYED/.test(`${systemCode(error)}`) ? reject(error) : resolve(),
    );
  });
}
