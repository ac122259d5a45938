import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

final class Consumers {
    record Options(String nameServer, Clients.Security security, String group, String topic, String tags, boolean broadcast, String from,
            String timestamp, int retryLevel, int maxRetries, boolean litePull, boolean assign,
            String namespace, boolean trace, boolean ordered, boolean brokerBalances, boolean batchAcks, String sql) {
        MessageSelector selector() {
            return sql != null ? MessageSelector.bySql(sql) : MessageSelector.byTag(tags == null ? "*" : tags);
        }

        ConsumeFromWhere start() {
            return from == null ? ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET : ConsumeFromWhere.valueOf(from);
        }

        String clientTimestamp() {
            return timestamp == null ? null
                : UtilAll.timeMillisToHumanString3(Lookup.millis(timestamp));
        }
    }

    static AutoCloseable start(Options options, Predicate<Messages.Delivery> listener) throws Exception {
        return options.litePull() ? litePull(options, listener) : push(options, listener);
    }

    private static AutoCloseable push(Options options, Predicate<Messages.Delivery> listener) throws Exception {
        var consumer = new DefaultMQPushConsumer(options.group(), options.security().hook(), new AllocateMessageQueueAveragely(), options.trace(), null);
        consumer.setNamespace(options.namespace());
        Clients.configure(consumer, options.nameServer(), options.security());
        consumer.setConsumeFromWhere(options.start());
        if (options.timestamp() != null) {
            consumer.setConsumeTimestamp(options.clientTimestamp());
        }
        if (options.broadcast()) {
            // The enum cannot be imported: it changed package between 4.9 and 5.x.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        if (options.maxRetries() > 0) {
            consumer.setMaxReconsumeTimes(options.maxRetries());
        }
        consumer.subscribe(options.topic(), options.selector());
        if (options.brokerBalances()) {
            Pop.leaveBalancingToBroker(consumer);
        }
        if (options.batchAcks()) {
            consumer.setConsumeMessageBatchMaxSize(32);
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                messages.stream().map(Messages.Delivery::of).forEach(listener::test);
                Pop.ackAsBatch(consumer, messages);
                return ConsumeConcurrentlyStatus.RECONSUME_LATER; // so that the client sends no acks of its own
            });
        } else if (options.ordered()) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) ->
                messages.stream().map(Messages.Delivery::of).allMatch(listener)
                    ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                context.setDelayLevelWhenNextConsume(options.retryLevel());
                return messages.stream().map(Messages.Delivery::of).allMatch(listener)
                    ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER;
            });
        }
        consumer.start();
        return consumer::shutdown;
    }

    private static AutoCloseable litePull(Options options, Predicate<Messages.Delivery> listener) throws Exception {
        var consumer = new DefaultLitePullConsumer(options.group(), options.security().hook());
        Clients.configure(consumer, options.nameServer(), options.security());
        consumer.setConsumeFromWhere(options.start());
        if (options.timestamp() != null) {
            consumer.setConsumeTimestamp(options.clientTimestamp());
        }
        if (options.assign()) {
            consumer.start();
            var queues = consumer.fetchMessageQueues(options.topic());
            consumer.assign(queues);
            for (var queue : queues) {
                consumer.seek(queue, consumer.offsetForTimestamp(queue, Lookup.millis(options.timestamp())));
            }
        } else {
            consumer.subscribe(options.topic(), options.selector());
            consumer.start();
        }
        var closed = new AtomicBoolean();
        var poller = new Thread(() -> {
            while (!closed.get()) {
                consumer.poll(100).forEach(message -> listener.test(Messages.Delivery.of(message)));
            }
        });
        poller.start();
        return () -> {
            closed.set(true);
            poller.join();
            consumer.shutdown();
        };
    }

    private Consumers() {}
}
