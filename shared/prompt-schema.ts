import * as z from 'zod';

const jsonObject = z.record(z.string(), z.unknown());

const toolCallSchema = z.object({
  id: z.string().optional(),
  type: z.literal('function'),
  function: z.object({ name: z.string(), arguments: jsonObject }),
});

/** What an assistant's turn may have beside its text. The keys are those that chat templates read. */
export const answerDetailsSchema = z.object({
  tool_calls: z.array(toolCallSchema).optional(),
  reasoning_content: z.string().optional(),
});

export const chatMessageSchema = z.object({
  role: z.string(),
  content: z.string(),
  ...answerDetailsSchema.shape,
  name: z.string().optional(),
  tool_call_id: z.string().optional(),
  /** With 0, an assistant's turn is context only, and is not trained on. */
  weight: z.literal(0).optional(),
  /** On a chat's first message: the JSON schemas of the tools that the assistant may call. */
  tools: z.array(jsonObject).optional(),
});

/** Text to continue, or a conversation to reply to. Each model renders it in its own format. */
export const promptSchema = z.union([z.string(), z.array(chatMessageSchema).min(1)]);

export type ToolCall = z.output<typeof toolCallSchema>;
export type AnswerDetails = z.output<typeof answerDetailsSchema>;
export type ChatMessage = z.output<typeof chatMessageSchema>;
export type Prompt = z.output<typeof promptSchema>;
