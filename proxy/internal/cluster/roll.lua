-- Keeps one instance on the roll of a cluster, or takes it off.
--
-- KEYS[1] is a hash: id -> when its entry ends, and "" -> when the roll began.
-- It returns the number of instances, and the roll's age in milliseconds.
local id, stays, lasts = ARGV[1], ARGV[2] == "1", tonumber(ARGV[3])

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call("HSETNX", KEYS[1], "", now)
redis.call("HSET", KEYS[1], id, stays and now + lasts or 0)

local fields, count, began = redis.call("HGETALL", KEYS[1]), 0, now
for i = 1, #fields, 2 do
  local at = tonumber(fields[i + 1])
  if fields[i] == "" then
    began = at
  elseif at > now then
    count = count + 1
  else
    redis.call("HDEL", KEYS[1], fields[i])
  end
end
redis.call("PEXPIRE", KEYS[1], lasts)
return { count, math.abs(now - began) }
