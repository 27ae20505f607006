-- The log of bans, lifts and switches. See order.h for an order's key and terms.
local TERMS = '^(' .. ('%d'):rep(ORDER_TIME_DIGITS) .. ') (' .. ('%d'):rep(ORDER_TIME_DIGITS) ..
              ') %d ?%S*$'
-- Long enough for the hosts to hear of it, and say so.
local BAD_ORDER_KEPT_MS = 60000

-- Returns when the order ends, or nothing if hosts would refuse its terms.
local function end_of(terms)
  local stamp, ends_at = terms:match(TERMS)
  return stamp and tonumber(stamp) <= now + MAX_STAMP_LEAD_MS and ends_at
end

-- Any order beats bad terms.
local function terms_held(key)
  local terms = call('HGET', orders, key) or ''
  return end_of(terms) and terms or ''
end

local function enter_in_log(book, key, terms)
  book.sequence = book.sequence + 1
  call('ZADD', log, book.sequence, key)
  call('ZADD', ends, end_of(terms) or now + BAD_ORDER_KEPT_MS, key)
end

local function forget_order(book, key)
  book.count = book.count - call('HDEL', orders, key)
  call('ZREM', log, key)
  call('ZREM', ends, key)
end

local function save_book(book)
  call('HSET', state, 'epoch', book.epoch, 'sequence', book.sequence, 'count', book.count)
end

-- Has every host read all the orders again, and then give back what is missing.
local function begin_epoch()
  local book = {epoch = time[1] .. '.' .. time[2], sequence = 0, count = call('HLEN', orders)}
  local all = call('HGETALL', orders)
  call('DEL', log, ends)
  for i = 1, #all, 2 do enter_in_log(book, all[i], all[i + 1]) end
  save_book(book)
  return book
end

-- Redis has lost data if its keys disagree, or a host has read further than the log goes.
local function open_book(request)
  local held = call('HMGET', state, 'epoch', 'sequence', 'count')
  local book = {epoch = printable(held[1], EPOCH_LENGTH):match('^[%d.]+$'),
                sequence = count_in(held[2]), count = count_in(held[3])}
  local is_whole = book.epoch and call('HLEN', orders) == book.count and
                   call('ZCARD', log) == book.count and call('ZCARD', ends) == book.count and
                   (book.epoch ~= request.epoch or request.cursor <= book.sequence)
  return is_whole and book or begin_epoch()
end

-- Empty if no order has that place.
local function witness_at(cursor)
  local key = call('ZRANGEBYSCORE', log, cursor, cursor, 'LIMIT', 0, 1)[1]
  return key and redis.sha1hex(key .. ' ' .. terms_held(key)) or ''
end

-- A replica that took over may have missed orders, and given their places to others since.
local function may_have_missed_orders(request)
  return request.is_new_connection and request.cursor > 0 and
         (request.witness == '' or request.witness ~= witness_at(request.cursor))
end

local function write_orders(book, request)
  for _, order in ipairs(request.voided) do
    if terms_held(order[1]) <= order[2] then forget_order(book, order[1]) end
  end
  for _, order in ipairs(request.orders) do
    if terms_held(order[1]) < order[2] then
      book.count = book.count + call('HSET', orders, order[1], order[2])
      enter_in_log(book, order[1], order[2])
    end
  end
end

local function read_news(book, cursor, answer)
  local news = call('ZRANGEBYSCORE', log, '(' .. cursor, book.sequence, 'WITHSCORES',
                    'LIMIT', 0, ORDERS_PER_EXCHANGE)
  for i = 1, #news, 2 do
    table.insert(answer.orders, {printable(news[i], ORDER_KEY_BYTES),
                                 printable(call('HGET', orders, news[i]), ORDER_TERMS_BYTES)})
  end
  answer.has_more = #news == 2 * ORDERS_PER_EXCHANGE
  answer.cursor = answer.has_more and math.ceil(news[#news]) or book.sequence
  -- What the host has just written may lie beyond a cursor that is not at the end.
  answer.witness = answer.has_more and '' or witness_at(answer.cursor)
end

local function exchange_orders(request, answer)
  local book = open_book(request)
  local sequence, count = book.sequence, book.count
  if request.report or #request.orders > 0 then
    for _, key in ipairs(scored_up_to(ends, now)) do forget_order(book, key) end
  end
  answer.starts_over = book.epoch ~= request.epoch or may_have_missed_orders(request)
  if answer.starts_over then
    request.cursor, request.witness = 0, ''
  else
    write_orders(book, request)
  end
  if book.sequence ~= sequence or book.count ~= count then save_book(book) end
  answer.epoch, answer.cursor, answer.witness = book.epoch, request.cursor, request.witness
  answer.orders = {}
  if request.cursor < book.sequence then read_news(book, request.cursor, answer) end
end
