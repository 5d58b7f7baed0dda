import { DIRECTORY, SOURCE } from '../../../argocd/protocol.ts';
import type { Message } from '../../grpc/message.ts';
import type { Inputs } from './inputs.ts';
import { rewriteJsonnet } from './jsonnet.ts';
import { rewritePlugin } from './plugin.ts';

/** The source as the repo-server may see it. One without references is returned as it is. */
export async function rewriteSource(source: Message, inputs: Inputs): Promise<Message> {
  const rewrite = async (
    holder: Message,
    field: number,
    change: (block: Message, inputs: Inputs) => Promise<Message>,
  ): Promise<Message> => {
    const block = holder.message(field);
    const changed = block && (await change(block, inputs));
    return changed && !changed.toBytes().equals(block.toBytes()) ? holder.with(field, changed) : holder;
  };

  let result = await rewrite(source, SOURCE.directory, (directory) =>
    rewrite(directory, DIRECTORY.jsonnet, rewriteJsonnet),
  );
  result = await rewrite(result, SOURCE.plugin, rewritePlugin);
  inputs.failures.throwIfAny();
  return result;
}
