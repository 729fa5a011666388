# How much of the score follows the eyes, and how much the reasoner. Add --data and --base-url; then
#     agentbench compare RUN
graph: describe_then_answer
roles:
  vision: [openai:Qwen/Qwen2.5-VL-7B-Instruct, openai:OpenGVLab/InternVL2_5-8B]
  reasoner: [openai:Qwen/Qwen3-8B, openai:Qwen/Qwen3-32B]
budget: generous
