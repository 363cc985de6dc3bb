-- Renews or ends one instance's membership of a cluster, and removes expired members.
--
-- KEYS[1] is a hash from instance id to expiry time. The field with the empty name holds the
-- time at which the hash was created. All times are in milliseconds.
--
-- The script returns the number of instances, and the age of the hash.
local id = ARGV[1]
local stay = ARGV[2] == "1" -- false ends the membership
local ttl = tonumber(ARGV[3]) -- how long the membership lasts

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call("HSETNX", KEYS[1], "", now)
redis.call("HSET", KEYS[1], id, stay and now + ttl or 0)

local fields = redis.call("HGETALL", KEYS[1])
local instances, created = 0, now
for i = 1, #fields, 2 do
  local name, timestamp = fields[i], tonumber(fields[i + 1])
  if name == "" then
    created = timestamp
  elseif timestamp > now then
    instances = instances + 1
  else
    redis.call("HDEL", KEYS[1], name)
  end
end
redis.call("PEXPIRE", KEYS[1], ttl)
return { instances, math.abs(now - created) }
