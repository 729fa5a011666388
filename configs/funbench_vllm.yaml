# Models from the FunBench paper's families that vLLM serves, one after another, in both modes.
# Add --data, after `agentbench prepare funbench`. Serve a checkpoint that needs its authors' own code yourself, and
# name it with openai:. These have not been run on a GPU.
graph: single_shot
modes: [emode3, emode2]
concurrency: 64
models:
  - {name: "vllm:Qwen/Qwen2-VL-7B-Instruct", engine: &engine {max_model_len: 4096}}
  - {name: "vllm:Qwen/Qwen2.5-VL-7B-Instruct", engine: *engine}
  - {name: "vllm:OpenGVLab/InternVL2_5-8B", engine: {<<: *engine, trust_remote_code: true}}
  - {name: "vllm:FreedomIntelligence/HuatuoGPT-Vision-7B-hf", engine: *engine}
  - {name: "vllm:llava-hf/llava-1.5-7b-hf", engine: *engine}
  - {name: "vllm:llava-hf/llava-v1.6-vicuna-7b-hf", engine: *engine}
