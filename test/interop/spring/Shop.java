package shop;

import java.util.concurrent.CountDownLatch;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;

/** Sends three orders, one in each of the template's ways, and prints each as its listener gets it. */
@EnableAutoConfiguration
public class Shop {
    public static class Order {
        public int number;
        public String item;
    }

    private static Order order(int number, String item) {
        var order = new Order();
        order.number = number;
        order.item = item;
        return order;
    }

    private static final CountDownLatch OPEN = new CountDownLatch(3);

    @RocketMQMessageListener(topic = "${shop.topic}", consumerGroup = "${shop.group}", selectorExpression = "paid")
    public static class Warehouse implements RocketMQListener<Order> {
        @Override
        public void onMessage(Order order) {
            System.out.println("received " + order.number + " " + order.item);
            OPEN.countDown();
        }
    }

    @Bean
    Warehouse warehouse() {
        return new Warehouse();
    }

    public static void main(String[] args) throws InterruptedException {
        try (var context = SpringApplication.run(Shop.class, args)) {
            var template = context.getBean(RocketMQTemplate.class);
            String topic = context.getEnvironment().getProperty("shop.topic");
            template.syncSend(topic + ":unpaid", order(0, "kettle"));
            template.convertAndSend(topic + ":paid", order(1, "tea"));
            template.syncSendOrderly(topic + ":paid", order(2, "cups"), "customer-7");
            template.syncSendDelayTimeSeconds(topic + ":paid", order(3, "biscuits"), 1);
            OPEN.await();
        }
    }
}
