import * as z from 'zod';

export const chatMessageSchema = z.object({ role: z.string(), content: z.string() });

/** Text to continue, or a conversation to reply to. Each model renders it in its own format. */
export const promptSchema = z.union([z.string(), z.array(chatMessageSchema).min(1)]);

export type ChatMessage = z.output<typeof chatMessageSchema>;
export type Prompt = z.output<typeof promptSchema>;
