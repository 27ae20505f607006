-- The log of bans, lifts and switches. See exchange.h for an op's key and terms. In keys
-- and members, whose names hosts of every release share, the ops are called "orders".
local TIME = '(' .. ('%d'):rep(FLEET_OP_TIME_DIGITS) .. ')'
local TERMS = '^' .. TIME .. ' ' .. TIME .. ' %d ?%S*$'
-- Long enough for the hosts to hear of it, and say so.
local BAD_OP_KEPT_MS = 60000

-- Returns when the op ends, or nothing if hosts would refuse its terms.
local function end_of(terms)
  local stamp, ends_at = terms:match(TERMS)
  return stamp and tonumber(stamp) <= now + MAX_STAMP_LEAD_MS and ends_at
end

-- Any op beats bad terms.
local function terms_held(key)
  local terms = call('HGET', orders, key) or ''
  return end_of(terms) and terms or ''
end

local function enter_in_log(oplog, key, terms)
  oplog.sequence = oplog.sequence + 1
  call('ZADD', log, oplog.sequence, key)
  call('ZADD', ends, end_of(terms) or now + BAD_OP_KEPT_MS, key)
end

local function forget_op(oplog, key)
  oplog.count = oplog.count - call('HDEL', orders, key)
  call('ZREM', log, key)
  call('ZREM', ends, key)
end

local function save_oplog(oplog)
  call('HSET', state, 'epoch', oplog.epoch, 'sequence', oplog.sequence, 'count', oplog.count)
end

-- Has every host read all the ops again, and then give back what is missing.
local function begin_epoch()
  local oplog = {epoch = time[1] .. '.' .. time[2], sequence = 0, count = call('HLEN', orders)}
  local all = call('HGETALL', orders)
  call('DEL', log, ends)
  for i = 1, #all, 2 do enter_in_log(oplog, all[i], all[i + 1]) end
  save_oplog(oplog)
  return oplog
end

-- Redis has lost data if its keys disagree, or a host has read further than the log goes.
local function open_oplog(request)
  local held = call('HMGET', state, 'epoch', 'sequence', 'count')
  local oplog = {epoch = printable(held[1], EPOCH_LENGTH):match('^[%d.]+$'),
                 sequence = count_in(held[2]), count = count_in(held[3])}
  local is_whole = oplog.epoch and call('HLEN', orders) == oplog.count and
                   call('ZCARD', log) == oplog.count and call('ZCARD', ends) == oplog.count and
                   (oplog.epoch ~= request.epoch or request.cursor <= oplog.sequence)
  return is_whole and oplog or begin_epoch()
end

-- Empty if no op has that place.
local function witness_at(cursor)
  local key = call('ZRANGEBYSCORE', log, cursor, cursor, 'LIMIT', 0, 1)[1]
  return key and redis.sha1hex(key .. ' ' .. terms_held(key)) or ''
end

-- A replica that took over may have missed ops, and given their places to others since.
local function may_have_missed_ops(request)
  return request.is_new_connection and request.cursor > 0 and
         (request.witness == '' or request.witness ~= witness_at(request.cursor))
end

local function write_ops(oplog, request)
  for _, op in ipairs(request.voided) do
    if terms_held(op[1]) <= op[2] then forget_op(oplog, op[1]) end
  end
  for _, op in ipairs(request.orders) do
    if terms_held(op[1]) < op[2] then
      oplog.count = oplog.count + call('HSET', orders, op[1], op[2])
      enter_in_log(oplog, op[1], op[2])
    end
  end
end

local function read_news(oplog, cursor, answer)
  local news = call('ZRANGEBYSCORE', log, '(' .. cursor, oplog.sequence, 'WITHSCORES',
                    'LIMIT', 0, FLEET_OPS_PER_EXCHANGE)
  for i = 1, #news, 2 do
    table.insert(answer.orders, {printable(news[i], FLEET_OP_KEY_BYTES),
                                 printable(call('HGET', orders, news[i]), FLEET_OP_TERMS_BYTES)})
  end
  answer.has_more = #news == 2 * FLEET_OPS_PER_EXCHANGE
  answer.cursor = answer.has_more and math.ceil(news[#news]) or oplog.sequence
  -- What the host has just written may lie beyond a cursor that is not at the end.
  answer.witness = answer.has_more and '' or witness_at(answer.cursor)
end

local function exchange_ops(request, answer)
  local oplog = open_oplog(request)
  local sequence, count = oplog.sequence, oplog.count
  if request.report or #request.orders > 0 then
    for _, key in ipairs(scored_up_to(ends, now)) do forget_op(oplog, key) end
  end
  answer.starts_over = oplog.epoch ~= request.epoch or may_have_missed_ops(request)
  if answer.starts_over then
    request.cursor, request.witness = 0, ''
  else
    write_ops(oplog, request)
  end
  if oplog.sequence ~= sequence or oplog.count ~= count then save_oplog(oplog) end
  answer.epoch, answer.cursor, answer.witness = oplog.epoch, request.cursor, request.witness
  answer.orders = {}
  if request.cursor < oplog.sequence then read_news(oplog, request.cursor, answer) end
end
