import type { RenderContext } from '../../../render/context.ts';
import type { Call } from '../../grpc/call.ts';
import type { Message } from '../../grpc/message.ts';

/** One call of GenerateManifest. */
export interface Exchange {
  call: Call;
  /** As Argo CD sent it. */
  request: Message;
  context: RenderContext;
  forward: (request: Message) => Promise<Message>;
  /** Runs `action` within the time that a call may wait for a store. */
  withState: <Result>(action: () => Promise<Result>) => Promise<Result>;
}
