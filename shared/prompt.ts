import * as z from 'zod';

export const messageSchema = z.object({ role: z.string(), content: z.string() });

/** Text to continue, or a conversation to reply to. Each model renders it in its own format. */
export const promptSchema = z.union([z.string(), z.array(messageSchema).min(1)]);

export type Message = z.output<typeof messageSchema>;
export type Prompt = z.output<typeof promptSchema>;
